//! The libraries' advice in the command line's words. The gdb commands have their own.

use pcmap_core::internal::{Remedy, Setting, Wording};
use pcmap_hang::FlagNames;

pub const COMMAND_LINE: Wording = Wording { name: flag, advice };

pub const HANG_FLAGS: FlagNames = FlagNames {
    since: "--since",
    expect: "--expect",
    with: "--with",
    kernel: "--kernel",
    base: "--base",
    arch: "--arch",
    image: "--image",
};

pub fn flag(setting: Setting) -> &'static str {
    match setting {
        Setting::Kernel => "--kernel",
        Setting::Base => "--base",
        Setting::With => "--with",
        Setting::Rebuild => "--rebuild",
        Setting::NoTools => "--no-tools",
    }
}

pub fn advice(remedy: Remedy<'_>) -> String {
    use Remedy::*;
    match remedy {
        ListNames(path) => format!("`pcmap list {}` shows them all", path.display()),
        ListContents(path) => format!("`pcmap list {}` shows what there is", path.display()),
        ListImages(path) => format!("`pcmap list --deep {}` shows the ids", path.display()),
        NameKernel => "Narrow it with `--kernel`".into(),
        TryArch(arch) => format!("try `--arch {arch}`"),
        ChooseArch => "Give one of those to `--arch`".into(),
        GiveBase => "Or give the kernel's load address with `--base ADDR`".into(),
        AddLineinfoBuild => "Build with `-lineinfo`, or give such a build to `--with`".into(),
        BuildTwin { release, nvcc } => format!(
            "For exact lines, add the command that built it with {release}:\n  \
             --rebuild '{nvcc}'   or   --rebuild compile_commands.json\n\
             or build it again with -lineinfo, which leaves the code as it is, and add --with \
             THAT_BUILD"
        ),
        AddIdenticalTwin(release) => format!(
            "For exact lines, give --with a -lineinfo build by {release} with the same flags and \
             sources, or use --rebuild"
        ),
        AddPtx => "`--with` takes the PTX that `nvcc -keep` leaves".into(),
        AddPtxOrRebuild => "`--with` the PTX of this build, or `--rebuild`, says more".into(),
        KeepOneTwin => "Name only the one built from your sources with `--with`".into(),
        GiveHostFile => {
            "Give pcmap the object or program in place of its cubin, or use --rebuild".into()
        }
        MapSources => "`--source-map OLD=NEW` says where the sources are now".into(),
        NameToolkit => "`--cuda DIR` names a toolkit".into(),
        AllowMoreTime => "`--tool-timeout SECONDS` allows more".into(),
    }
}
