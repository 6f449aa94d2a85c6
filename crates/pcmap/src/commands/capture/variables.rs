//! The variables to start a job with.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use pcmap_capture::driver::{self, FILE, ON_EXCEPTION, PIPE, Risk, Version};
use pcmap_capture::folder;
use serde_json::json;

use super::report::shell_quoted;
use crate::output::{Output, complain};
use crate::render;

/// Every variable but the names of the pipe and the file.
pub fn switches(own_flags: Option<&str>, is_forced: bool) -> Vec<(&'static str, String)> {
    let mut switches = driver::switches(Version::installed(), own_flags);
    if !is_forced && driver::is_mps_active() {
        let risk = render::capture::risk(&Risk::FaultsOtherClients);
        complain(format_args!("the job gets no dumps without --force: {risk}"));
        switches.retain(|(name, _)| *name != ON_EXCEPTION);
        // An earlier `capture --env` may have set it.
        if std::env::var_os(ON_EXCEPTION).is_some() {
            switches.push((ON_EXCEPTION, "0".into()));
        }
    }
    switches
}

/// For `--env`. It makes the folder that they name: one that all nodes share serves a whole job.
pub fn print(parent: Option<&Path>, is_forced: bool, output: &mut Output) -> anyhow::Result<()> {
    let dumps = folder::for_dumps(parent).context("making a folder for dumps")?;
    let pipes = match folder::supports_pipes(&dumps) {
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
        for (name, value) in variables(shell_quoted) {
            output.text(&format!("export {name}={value}\n"))?;
        }
    }
    Ok(output.flush()?)
}
