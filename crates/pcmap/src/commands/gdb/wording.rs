//! The libraries' advice for a debugger's user, who types commands and can give no flags.

use pcmap_core::internal::{Remedy, Setting, Wording};
use pcmap_hang::FlagNames;

use crate::render::wording::{self as command_line, TwinWords};

pub const GDB: Wording = Wording { name, advice };

/// What no gdb command offers is named with the shell command that does.
pub const HANG_COMMANDS: FlagNames = FlagNames {
    with: "pcmap-with",
    since: "pcmap hang --since",
    expect: "pcmap hang --expect",
    kernel: "pcmap hang --kernel",
    arch: "pcmap hang --arch",
    image: "pcmap hang --image",
    ..command_line::HANG_FLAGS
};

pub const JSON: &str = "`pcmap hang --json` on a dump or a saved log";

const TWIN_COMMANDS: TwinWords = TwinWords {
    verb: "type",
    with: "pcmap-with",
    rebuild: "pcmap-rebuild",
    quoted: |given| given.replace('\\', r"\\"),
};

fn name(setting: Setting) -> &'static str {
    match setting {
        Setting::With => "pcmap-with",
        Setting::Rebuild => "pcmap-rebuild",
        _ => command_line::flag(setting),
    }
}

fn advice(remedy: Remedy<'_>) -> String {
    use Remedy::*;
    match remedy {
        AddLineinfoBuild => "`pcmap-rebuild COMMAND` builds it with -lineinfo, and \
                             `pcmap-with` takes such a build"
            .into(),
        BuildTwin(made) => command_line::build_twin(made, &TWIN_COMMANDS),
        AddIdenticalTwin(made) => command_line::add_identical_twin(made, &TWIN_COMMANDS),
        AddPtx => "`pcmap-with` takes the PTX that `nvcc -keep` leaves".into(),
        AddPtxOrRebuild => {
            "`pcmap-with` the PTX of this build, or `pcmap-rebuild`, says more".into()
        }
        KeepOneTwin => "Name only the one built from your sources with `pcmap-with`".into(),
        GiveHostFile => "Give pcmap the object or program in place of its cubin".into(),
        MapSources => "`set substitute-path OLD NEW` says where the sources are now".into(),
        AllowMoreTime => "Build it with -lineinfo yourself, and give that to `pcmap-with`".into(),
        NameToolkit => "CUDA_HOME names a toolkit".into(),
        _ => command_line::advice(remedy),
    }
}
