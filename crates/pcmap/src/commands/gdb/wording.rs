//! The libraries' advice for a debugger's user, who types commands and can give no flags.

use pcmap_core::internal::{Remedy, Setting, Wording};

use crate::render::wording as command_line;

pub const GDB: Wording = Wording { name, advice };

fn name(setting: Setting) -> &'static str {
    match setting {
        Setting::With => "pcmap-with",
        _ => command_line::flag(setting),
    }
}

fn advice(remedy: Remedy<'_>) -> String {
    use Remedy::*;
    match remedy {
        BuildTwin { .. } => "Build it again with -lineinfo, which leaves the code as it is, and \
                             type `pcmap-with THAT_BUILD`"
            .into(),
        AddIdenticalTwin(release) => format!(
            "For exact lines, give pcmap-with a -lineinfo build by {release} with the same flags \
             and sources"
        ),
        AddPtx => "`pcmap-with` takes the PTX that `nvcc -keep` leaves".into(),
        AddPtxOrRebuild => "`pcmap-with` the PTX of this build, or `--rebuild`, says more".into(),
        KeepOneTwin => "Name only the one built from your sources with `pcmap-with`".into(),
        GiveHostFile => "Give pcmap the object or program in place of its cubin".into(),
        MapSources => "`set substitute-path OLD NEW` says where the sources are now".into(),
        NameToolkit => "CUDA_HOME names a toolkit".into(),
        _ => command_line::advice(remedy),
    }
}
