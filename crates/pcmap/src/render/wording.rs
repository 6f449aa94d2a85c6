//! The libraries' advice in the command line's words. The gdb commands have their own.

use std::path::Path;

use pcmap_core::internal::{Producer, Provenance, Rebuild, Remedy, Setting, Wording};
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

const TWIN_FLAGS: TwinWords = TwinWords {
    verb: "add",
    with: "--with",
    rebuild: "--rebuild",
    quoted: |given| shlex::try_quote(given).unwrap_or_default().into_owned(),
};

/// How a front end's user asks for a twin.
#[derive(Debug)]
pub struct TwinWords {
    pub verb: &'static str,
    pub with: &'static str,
    pub rebuild: &'static str,
    /// What follows `rebuild`, as it must be typed.
    pub quoted: fn(&str) -> String,
}

pub fn flag(setting: Setting) -> &'static str {
    match setting {
        Setting::Kernel => "--kernel",
        Setting::Base => "--base",
        Setting::With => "--with",
        Setting::Rebuild => "--rebuild",
        Setting::NoTools => "--no-tools",
    }
}

/// A path as a shell must be given it.
fn word(path: &Path) -> String {
    (TWIN_FLAGS.quoted)(&path.to_string_lossy())
}

pub fn advice(remedy: Remedy<'_>) -> String {
    use Remedy::*;
    match remedy {
        ListNames(path) => format!("`pcmap list {}` shows them all", word(path)),
        ListContents(path) => format!("`pcmap list {}` shows what there is", word(path)),
        ListImages(path) => format!("`pcmap list --deep {}` shows the ids", word(path)),
        NameKernel => "Narrow it with `--kernel`".into(),
        TryArch(arch) => format!("try `--arch {arch}`"),
        ChooseArch => "Give one of those to `--arch`".into(),
        GiveBase => "Or give the kernel's load address with `--base ADDR`".into(),
        AddLineinfoBuild => "Build with `-lineinfo`, or give such a build to `--with`".into(),
        BuildTwin(made) => build_twin(made, &TWIN_FLAGS),
        AddIdenticalTwin(made) => add_identical_twin(made, &TWIN_FLAGS),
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

/// What is to be pasted has a line of its own.
pub fn build_twin(made: &Provenance, words: &TwinWords) -> String {
    let TwinWords { verb, with, rebuild, quoted } = words;
    if made.is_made_at_run_time() {
        return made.how_to_run_with_lines(&format!("`{with}`"));
    }
    let Provenance { producer, release, source, .. } = made;
    let from = source.as_ref().map(|source| format!(" from {source}")).unwrap_or_default();
    let compiler = if *producer == Some(Producer::Clang) { "clang" } else { "nvcc" };
    let origin = match (producer, &made.rebuild) {
        (Some(_), _) => format!("{compiler} built it with {release}{from}. For exact lines,"),
        (None, Rebuild::Project(_)) => {
            format!("For exact lines, if this project built it with {release}{from},")
        }
        (None, _) => format!("For exact lines, if nvcc built it with {release}{from},"),
    };
    let (what, given) = match &made.rebuild {
        Rebuild::Project(given) => ("", given),
        Rebuild::Command(given) => (" this, with any other flags that it had", given),
        Rebuild::Pattern(given) => (" its command, like this, or its build folder or log", given),
    };
    let last = match producer {
        Some(Producer::Clang) => format!(
            "with -gline-tables-only, which leaves optimized code as it is, and {verb} \
             `{with} THAT_BUILD`"
        ),
        Some(_) => {
            format!(
                "with -lineinfo, which leaves the code as it is, and {verb} `{with} THAT_BUILD`"
            )
        }
        None => format!(
            "with lines, and {verb} `{with} THAT_BUILD`: nvcc and NVRTC need -lineinfo, \
             clang -gline-tables-only, and Triton TRITON_DISABLE_LINE_INFO unset"
        ),
    };
    format!("{origin} {verb}{what}:\n  {rebuild} {}\nor build it again {last}", quoted(given))
}

pub fn add_identical_twin(made: &Provenance, words: &TwinWords) -> String {
    let TwinWords { with, rebuild, quoted, .. } = words;
    if made.is_made_at_run_time() {
        return build_twin(made, words);
    }
    let is_clang = made.producer == Some(Producer::Clang);
    let option = if is_clang { "-gline-tables-only" } else { "-lineinfo" };
    let rebuild = match &made.rebuild {
        Rebuild::Project(given) => format!("`{rebuild} {}`", quoted(given)),
        _ => (*rebuild).to_owned(),
    };
    format!(
        "For exact lines, give {with} a {option} build by {} with the same flags and sources, or \
         use {rebuild}",
        made.release
    )
}
