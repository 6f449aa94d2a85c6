//! The variables to start a job with.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use pcmap_capture::driver::{self, FILE, ON_EXCEPTION, PIPE, Risk, Version};
use pcmap_capture::{Process, folder};
use serde_json::json;

use super::report::quoted;
use crate::output::{Output, complain};

/// All but the names of the pipe and the file.
pub fn switches(own_flags: Option<&str>, is_forced: bool) -> Vec<(&'static str, String)> {
    let mut switches = driver::switches(Version::installed(), own_flags);
    if !is_forced && is_under_mps() {
        let risk = Risk::FaultsOtherClients;
        complain(format_args!("the job gets no dumps without --force: {risk}"));
        switches.retain(|(name, _)| *name != ON_EXCEPTION);
        // As after an earlier `capture --env`.
        if std::env::var_os(ON_EXCEPTION).is_some() {
            switches.push((ON_EXCEPTION, "0".into()));
        }
    }
    switches
}

fn is_under_mps() -> bool {
    let Ok(us) = Process::find(std::process::id()) else { return false };
    us.inherited_environment().is_ok_and(|environment| driver::is_under_mps(&us, &environment))
}

/// For `--env`. It makes the folder that they name: one that all nodes share serves a whole job.
pub fn print(parent: Option<&Path>, is_forced: bool, output: &mut Output) -> anyhow::Result<()> {
    let dumps = folder::for_dumps(parent).context("making a folder for dumps")?;
    let pipes = match folder::takes_pipes(&dumps) {
        true => dumps.clone(),
        false => folder::for_pipes().context("making a folder for pipes")?,
    };
    // Only a folder is quoted, so that ordinary lines also do as options of a launcher.
    let variables = |spell: fn(&Path) -> String| {
        let mut variables = switches(None, is_forced);
        variables.push((PIPE, spell(&pipes) + "/corepipe_%h_%p"));
        variables.push((FILE, spell(&dumps) + "/core_%t_%h_%p.nvcudmp"));
        variables
    };
    if output.is_json {
        let variables = BTreeMap::from_iter(variables(|path| path.display().to_string()));
        output.json(&json!({"variables": variables}))?;
    } else {
        for (name, value) in variables(quoted) {
            output.text(&format!("export {name}={value}\n"))?;
        }
    }
    Ok(output.flush()?)
}
