//! Sorts clang's arguments into CUDA sources, what to keep, and what would write or link.

use super::command::is_in;
use super::flags::{Flags, HOST_SOURCES, LINK_INPUTS, extension, host_option_writes};

/// `-gline-tables-only` is the same with optimization, but at `-O0` it has ptxas make debug code.
/// Warnings are off because `-Werror` would fail on an option that only the host's steps use.
pub(super) const FOR_TWIN: [&str; 7] = [
    "-gline-directives-only",
    "--cuda-device-only",
    "-Qunused-arguments",
    "-w",
    "-c",
    "-x",
    "cuda",
];

const DROPPED_WITH_VALUE: &str = "-o --output --output-file -MF -MT -MQ -MJ -dependency-file \
    -dependency-dot -header-include-file -module-dependency-dir -diagnostic-log-file \
    -opt-record-file -serialize-diagnostics --serialize-diagnostics -serialize-diagnostic-file \
    -gen-cdb-fragment-path -index-store-path -dumpdir -Xarch_host -Xlinker -Xoffload-linker \
    -Xcuda-fatbinary -l -L -z";
/// Phases, and architectures.
const DROPPED: &str = "-c -S -E -fsyntax-only -emit-llvm -emit-ast --analyze --precompile -shared \
    -v -### --cuda-host-only --offload-host-only --cuda-compile-host-device --offload-host-device \
    --cuda-gpu-arch --offload-arch --no-cuda-gpu-arch --no-offload-arch --write-dependencies \
    --write-user-dependencies --dependencies --user-dependencies";
/// Options that write a file, with or without a value after `=`.
const WRITING: &str = "-save-stats --save-stats -stats-file -fsave-optimization-record \
    -foptimization-record-file -foptimization-record-passes -fproc-stat-report -gen-reproducer \
    -fcrash-diagnostics-dir -fmodules-cache-path -fmodule-output -fthin-link-bitcode";
/// Each hands the next word on to a step of the device's build.
const PASSING: &str = "-Xclang -Xarch_device -Xpreprocessor -Xcuda-ptxas -mllvm";
const KEPT_WITH_VALUE: &str = "-I -D -U -include -imacros -isystem -iquote -idirafter -isysroot \
    --sysroot -include-pch -target -resource-dir -B";

pub(super) fn flags(arguments: Vec<String>) -> Flags {
    let mut flags = Flags::default();
    // The steps that a compiler prints under `-v` are no commands of the build.
    if arguments.first().is_some_and(|first| first.starts_with("-cc1")) {
        return flags;
    }
    let mut language = None;
    let mut words = arguments.into_iter();
    while let Some(word) = words.next() {
        let is_cuda = language.as_ref().map_or(extension(&word) == "cu", |it| it == "cuda");
        if let Some(joined) = word.strip_prefix("-x") {
            let named = if joined.is_empty() { words.next() } else { Some(joined.to_owned()) };
            language = named.filter(|named| named != "none");
        } else if word == "-o" {
            flags.output = words.next();
        } else if is_in(PASSING, &word) || word.starts_with("-Xarch_sm_") {
            let passed = words.next().unwrap_or_default();
            let names_file = word == "-Xpreprocessor" && is_in("-MD -MMD", &passed);
            if names_file || is_in(DROPPED_WITH_VALUE, &passed) {
                // Its value is handed on by the next two words.
                words.nth(1);
            } else if !is_dropped(&passed) {
                flags.kept.extend([word, passed]);
            }
        } else if is_in(KEPT_WITH_VALUE, &word) {
            flags.kept.extend([word, words.next().unwrap_or_default()]);
        } else if is_in(DROPPED_WITH_VALUE, &word) {
            words.next();
        } else if word.starts_with('-') {
            flags.kept.extend((!is_dropped(&word)).then_some(word));
        } else if is_cuda && !is_link_input(&word) {
            flags.sources.push(word);
        } else if !is_link_input(&word) && !HOST_SOURCES.contains(&extension(&word)) {
            flags.kept.push(word);
        }
    }
    flags
}

fn is_link_input(word: &str) -> bool {
    LINK_INPUTS.contains(&extension(word)) || word.contains(".so.")
}

fn is_dropped(option: &str) -> bool {
    let name = option.split('=').next().unwrap_or(option);
    [DROPPED, DROPPED_WITH_VALUE, WRITING].iter().any(|list| is_in(list, name))
        || host_option_writes(option)
        || option.starts_with("-Wp,") && option.contains(",-M")
        || ["-l", "-L", "-Wl,"].iter().any(|start| option.starts_with(start))
}

#[cfg(test)]
mod tests {
    fn sorted(line: &str) -> (String, String) {
        let flags = super::flags(shlex::split(line).unwrap());
        (flags.kept.join(" "), flags.sources.join(" "))
    }

    #[test]
    fn what_writes_goes_and_the_rest_stays() {
        for (given, kept) in [
            ("-O2 --cuda-gpu-arch=sm_80 -MD -MT a.o -MF a.d -c a.cu -o a.o", "-O2"),
            ("a.cu b.cpp c.o -save-temps=cwd -ftime-trace=t -MJ db -lcudart -L lib -oa", ""),
            ("-Xclang -dependency-file -Xclang a.d -Xclang -fno-x a.cu", "-Xclang -fno-x"),
            (
                "-Xpreprocessor -MD -Xpreprocessor a.d -Wp,-DX,-MD,a.d -include b.cu a.cu",
                "-include b.cu",
            ),
            ("-Xarch_host -g -fsave-optimization-record=yaml -fgpu-rdc a.cu", "-fgpu-rdc"),
        ] {
            assert_eq!(sorted(given), (kept.into(), "a.cu".into()));
        }
    }

    #[test]
    fn a_language_counts_for_the_sources_after_it() {
        assert_eq!(sorted("a.cpp -x cuda b.cpp -x none c.cpp d.cu").1, "b.cpp d.cu");
        assert_eq!(sorted("-xhip a.cu").1, "");
        assert_eq!(sorted("-cc1 -x cuda a.cu").1, "");
    }
}
