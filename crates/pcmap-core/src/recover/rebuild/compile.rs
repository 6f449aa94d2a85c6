//! Runs the compiler on a unit, with line tables and into a temporary folder.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::command::{Compiler, FLAG_VARIABLES, invalid};
use super::units::Unit;
use super::{clang, flags};
use crate::binary::{Binary, FunctionRef};
use crate::io::cleanup::Scratch;
use crate::io::toolkit::{self, process};
use crate::notes::RebuildFailure;
use crate::progress::{self, Task};
use crate::recover::Context;
use crate::store::Store;
use crate::{Arch, Error, Result};

const COMPILER_SECONDS: u32 = 1800;
/// Each makes a compiler write a file.
const OUTPUT_VARIABLES: [&str; 2] = ["DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"];

/// The architecture options to try, quickest first.
pub(super) fn architecture_choices(unit: &Unit, arch: Arch) -> Vec<Vec<String>> {
    match unit.compiler {
        Compiler::Nvcc => unit.flags.architecture_choices(arch),
        Compiler::Clang => vec![vec![format!("--cuda-gpu-arch={arch}")]],
    }
}

/// Builds the units at the indexes `together`, and device-links them if that makes their code.
pub(super) fn twin(
    units: &[Unit],
    together: &[usize],
    architectures: &[String],
    wanted: &FunctionRef,
    context: &Context<'_>,
) -> Result<Store, RebuildFailure> {
    let scratch = Scratch::for_shell()?;
    let run = |command: &mut Command| {
        refuse_substitution(command)?;
        process::run(command, None, context.options.time_limit(COMPILER_SECONDS))
    };
    let (first, arch) = (&units[together[0]], wanted.image.arch);
    let is_linked = first.flags.is_link_time_optimized();
    let mut outputs = Vec::new();
    for (unit, number) in together.iter().map(|&index| &units[index]).zip(0..) {
        let task = Task::Rebuild { source: &unit.source, arch };
        let _shown = progress::start(context.options.show_progress, task);
        let output = scratch.path().join(format!("{number}.o"));
        let mut command = compiler(unit, wanted, scratch.path(), context)?;
        command.args(&unit.flags.kept).args(architectures);
        match unit.compiler {
            Compiler::Clang => command.args(clang::FOR_TWIN),
            Compiler::Nvcc if is_linked => command.args(["-lineinfo", "-dc"]),
            Compiler::Nvcc => {
                command.args(flags::for_ptx(architectures)).args(["-lineinfo", "-fatbin"])
            }
        };
        run(command.arg(&unit.source).arg("-o").arg(&output))?;
        outputs.push(output);
    }
    let mut twin = outputs[0].clone();
    if is_linked {
        twin = scratch.path().join("linked.o");
        let mut command = compiler(first, wanted, scratch.path(), context)?;
        command.args(first.flags.kept_for_link()).arg(format!("-arch={arch}"));
        run(command.args(["-dlink", "-dlto", "-lineinfo"]).args(&outputs).arg("-o").arg(&twin))?;
    }
    let sources: Vec<&str> = together.iter().map(|&index| &*units[index].source).collect();
    Ok(Store::of_rebuild(Binary::open(twin)?, format!("a rebuild of {}", sources.join(", "))))
}

/// nvcc starts its steps through a shell, with its arguments and the source's folder in double quotes.
fn refuse_substitution(command: &Command) -> Result<()> {
    let folder = command.get_current_dir().and_then(|folder| folder.canonicalize().ok());
    let mut words = command.get_args().chain(folder.as_deref().map(Path::as_os_str));
    let substitutes =
        |word: &[u8]| word.contains(&b'`') || word.windows(2).any(|pair| pair == b"$(");
    words.find(|word| substitutes(word.as_bytes())).map_or(Ok(()), |word| {
        Err(invalid(format!("a compiler's shell could run the command in {}", word.display())))
    })
}

fn compiler(
    unit: &Unit,
    wanted: &FunctionRef,
    scratch: &Path,
    context: &Context<'_>,
) -> Result<Command, RebuildFailure> {
    let mut command = Command::new(program(unit, wanted, context)?);
    let folder = &unit.command.folder;
    folder.metadata().map_err(|cause| Error::io(folder.display(), &cause))?;
    command.current_dir(folder).envs(unit.command.variables.iter().cloned());
    // The compiler may be a link to ccache, whose folder may lie in the user's tree.
    command.env("TMPDIR", scratch).env("CCACHE_DISABLE", "1");
    for name in FLAG_VARIABLES.into_iter().chain(OUTPUT_VARIABLES) {
        command.env_remove(name);
    }
    Ok(command)
}

/// A bare `nvcc` is that of the binary's release, if one is found.
fn program(
    unit: &Unit,
    wanted: &FunctionRef,
    context: &Context<'_>,
) -> Result<PathBuf, RebuildFailure> {
    let toolkits = context.toolkits.ok_or(RebuildFailure::ToolsForbidden)?;
    let given = &unit.command.program;
    if given.is_absolute() || unit.compiler == Compiler::Clang {
        return Ok(given.clone());
    }
    let found = toolkits.find(&given.to_string_lossy());
    let is_matching = |path: &&PathBuf| {
        toolkit::release_of(path, context.cache).is_some_and(|it| wanted.recipe.admits(it))
    };
    found.iter().find(is_matching).or(found.first()).cloned().ok_or(RebuildFailure::NoNvcc)
}
