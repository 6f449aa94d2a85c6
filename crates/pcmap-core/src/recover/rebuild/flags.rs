//! Sorts nvcc's arguments into sources, architectures, what to keep, and what would write or run.

use std::path::Path;

use super::command::is_in;
use crate::Arch;

/// Options with a value that writes, runs or links, or that pcmap sets itself.
const DROPPED_WITH_VALUE: &str = "-odir --output-directory -keep-dir --keep-dir -MF \
    --dependency-output -MT --dependency-target-name -MQ -MJ -time --time -fdevice-time-trace \
    --fdevice-time-trace -run-args --run-args -Xlinker --linker-options -Xarchive \
    --archive-options -Xfatbin --fatbin-options -hls --host-linker-script -l --library -L \
    --library-path -cudart --cudart";
/// Phases, and switches that write or delete.
const DROPPED: &str = "-c --compile -dw --device-w -dlink --device-link -link --link -lib --lib \
    -shared --shared -r --relocatable-link --host-relocatable-link -run --run -cuda --cuda -cubin \
    --cubin -fatbin --fatbin -ptx --ptx -optix-ir --optix-ir -ltoir --ltoir -E --preprocess \
    --generate-dependencies --generate-nonsystem-dependencies \
    --generate-dependencies-with-compile --generate-nonsystem-dependencies-with-compile \
    --generate-dependency-targets -keep --keep -save-temps --save-temps -objtemp \
    --objdir-as-tempdir -clean --clean-targets -dryrun --dryrun -fdevice-syntax-only \
    --fdevice-syntax-only -aug-hls --augment-host-linker-script -lineinfo --generate-line-info \
    -v --verbose -nodlink --no-device-link";
/// Kept options whose value could be taken for an input or an option.
const KEPT_WITH_VALUE: &str = "-include --pre-include -I --include-path -isystem \
    --system-include -D --define-macro -U --undefine-macro -ccbin --compiler-bindir -Xcudafe \
    -Xcicc -Xnvlink --nvlink-options -frandom-seed --frandom-seed";
const AS_CUDA: [&str; 2] = ["-x", "cu"];
pub(super) const HOST_SOURCES: [&str; 5] = ["c", "cc", "cpp", "cxx", "c++"];
pub(super) const LINK_INPUTS: [&str; 8] = ["o", "obj", "a", "lib", "so", "cubin", "fatbin", "ptx"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Flags {
    pub sources: Vec<String>,
    pub kept: Vec<String>,
    /// Each `-gencode`, `-arch` and `-code`, as one word.
    pub architectures: Vec<String>,
    /// What the user's own command makes. It is only ever read.
    pub output: Option<String>,
}

pub(super) fn extension(word: &str) -> &str {
    Path::new(word).extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

impl Flags {
    pub fn of(arguments: Vec<String>) -> Self {
        let mut flags = Self::default();
        let (mut is_all_cuda, mut host_sources) = (false, Vec::new());
        let mut words = arguments.into_iter();
        while let Some(word) = words.next() {
            let (name, joined) = word.split_once('=').map_or((&*word, None), |(a, b)| (a, Some(b)));
            let mut value =
                || joined.map(str::to_owned).or_else(|| words.next()).unwrap_or_default();
            match name {
                "-o" | "--output-file" => flags.output = Some(value()),
                "-gencode" | "--generate-code" => {
                    flags.architectures.push(format!("-gencode={}", value()));
                }
                "-arch" | "--gpu-architecture" => {
                    flags.architectures.push(format!("-arch={}", value()))
                }
                "-code" | "--gpu-code" => flags.architectures.push(format!("-code={}", value())),
                "-dc" | "--device-c" => flags.kept.push("-rdc=true".to_owned()),
                "-x" | "--x" => is_all_cuda = value() == "cu",
                "-Xcompiler" | "--compiler-options" | "-Xptxas" | "--ptxas-options" => {
                    flags.kept.extend([name.to_owned(), value()]);
                }
                _ if is_in(KEPT_WITH_VALUE, name) => flags.kept.extend([name.to_owned(), value()]),
                _ if is_in(DROPPED_WITH_VALUE, name) => drop(value()),
                _ if is_in(DROPPED, name) || host_option_writes(&word) => {}
                _ if word.starts_with("-l") && !is_in("-lto -ldir", name) => {}
                _ if word.starts_with('-') => flags.kept.push(word),
                _ if extension(&word) == "cu" => flags.sources.push(word),
                _ if HOST_SOURCES.contains(&extension(&word)) => host_sources.push(word),
                _ if LINK_INPUTS.contains(&extension(&word)) || word.contains(".so.") => {}
                _ if is_all_cuda && extension(&word).starts_with(['h', 'c']) => {
                    host_sources.push(word)
                }
                _ => flags.kept.push(word),
            }
        }
        if is_all_cuda {
            flags.sources.append(&mut host_sources);
            flags.kept.extend(AS_CUDA.map(str::to_owned));
        }
        flags.kept = without_passed_writes(flags.kept);
        flags
    }

    /// Objects must not be read as sources.
    pub fn kept_for_link(&self) -> &[String] {
        self.kept.strip_suffix(&AS_CUDA.map(str::to_owned)).unwrap_or(&self.kept)
    }

    /// Whether code is made only at the device link.
    pub fn is_link_time_optimized(&self) -> bool {
        self.kept.iter().any(|word| is_in("-dlto --dlink-time-opt -lto --lto", word))
            || self.architectures.iter().any(|word| word.contains("lto_"))
    }

    /// The architecture options to try, quickest first. Dropping others can change the code, through
    /// `__CUDA_ARCH_LIST__`, so the user's own come next.
    pub fn architecture_choices(&self, arch: Arch) -> Vec<Vec<String>> {
        let names =
            [format!("sm_{}", arch.number()), format!("lto_{}", arch.number()), arch.to_string()];
        let makes_it = |word: &&String| {
            word.split(['=', ',', '[', ']', '"']).any(|part| names.iter().any(|name| name == part))
        };
        let given = &self.architectures;
        let narrowed: Vec<_> = if given.iter().any(|word| word.starts_with("-code=")) {
            given.clone()
        } else {
            given.iter().filter(makes_it).cloned().collect()
        };
        let first = if narrowed.is_empty() { vec![format!("-arch={arch}")] } else { narrowed };
        let is_usable = !given.is_empty() && !given.iter().any(|word| word == "-arch=native");
        let second = (is_usable && *given != first).then(|| given.clone());
        [first].into_iter().chain(second).collect()
    }
}

/// An option that makes the host's preprocessor write a file, given without a separate value.
pub(super) fn host_option_writes(word: &str) -> bool {
    let is_nvccs = word.starts_with("-opt-info");
    ["-M", "-Wp,-M", "-save-temps", "--save-temps", "-fdump-", "-ftime-trace", "-o"]
        .iter()
        .any(|start| word.starts_with(start) && !is_nvccs)
}

/// The option that keeps the PTX too, for its `.loc` lines, where `architectures` may not.
pub(super) fn for_ptx(architectures: &[String]) -> Option<String> {
    let mut parts = architectures.iter().flat_map(|word| word.split(['=', ',', '"']));
    let virtual_arch = parts.find(|part| part.starts_with("compute_"))?;
    Some(match architectures.iter().any(|word| word.starts_with("-code=")) {
        true => format!("-code={virtual_arch}"),
        false => format!("-gencode=arch={virtual_arch},code={virtual_arch}"),
    })
}

/// Filters what `-Xcompiler` and `-Xptxas` pass on. An option's value may come in the next one.
fn without_passed_writes(words: Vec<String>) -> Vec<String> {
    let mut kept = Vec::new();
    let mut skips_value = false;
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let is_host = is_in("-Xcompiler --compiler-options", &word);
        if !is_host && !is_in("-Xptxas --ptxas-options", &word) {
            kept.push(word);
            continue;
        }
        let passed = words.next().unwrap_or_default();
        let mut parts: Vec<_> = passed.split([',', ' ']).filter(|part| !part.is_empty()).collect();
        let count = parts.len();
        // What it passes to the preprocessor, the compiler passes on by itself.
        parts.retain(|part| *part != "-Xpreprocessor");
        let mut is_for_preprocessor = parts.len() < count;
        parts.retain(|part| {
            let part = part.trim_matches(['"', '\\']);
            is_for_preprocessor |= part == "-Wp" && passed.contains("-M");
            let takes_value = is_in("-MF -MT -MQ -MJ -o --output-file", part)
                || is_for_preprocessor && is_in("-MD -MMD", part);
            let writes = if is_host {
                host_option_writes(part) || is_for_preprocessor && part == "-Wp"
            } else {
                part.starts_with("-o=") || part.starts_with("--output-file")
            };
            !(std::mem::replace(&mut skips_value, takes_value) || takes_value || writes)
        });
        if parts.len() == count {
            kept.extend([word, passed]);
        } else if !parts.is_empty() {
            kept.extend([word, parts.join(",")]);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(line: &str) -> Flags {
        Flags::of(shlex::split(line).unwrap())
    }

    #[test]
    fn what_writes_goes_and_the_rest_stays() {
        for (given, kept) in [
            ("-O3 -MD -MT a.o -MF a.d -c a.cu -o a.o", "-O3"),
            ("-MMD -MF=a.d -MP --keep --keep-dir k -odir=o --time t.csv a.cu", ""),
            ("-clean -run -dryrun -M -ptx -save-temps a.cu b.o libc.so.1 -lm -L lib", ""),
            ("-dc a.cu -DX=a.cu -include b.cu -I c.o", "-rdc=true -DX=a.cu -include b.cu -I c.o"),
            ("-Xcompiler -fPIC,-MD,-MF,a.d,-Wall a.cu", "-Xcompiler -fPIC,-Wall"),
            ("-Xcompiler=-MF -Xcompiler a.d -Xcompiler -Wp,-MD,a.d -Wp,-MMD,a.d a.cu", ""),
            (
                "-Xptxas -O1,-o,x -Xptxas=-opt-fp-atomics a.cu",
                "-Xptxas -O1 -Xptxas -opt-fp-atomics",
            ),
            ("-Xcompiler -Xpreprocessor,-MD,-Xpreprocessor,a.d,-g a.cu", "-Xcompiler -g"),
            ("-x cu -ccbin g++ --new-flag -rdc true a.cu", "-ccbin g++ --new-flag -rdc true -x cu"),
        ] {
            let flags = flags(given);
            assert_eq!((flags.kept.join(" "), flags.sources), (kept.into(), vec!["a.cu".into()]));
        }
    }

    #[test]
    fn host_sources_count_only_as_cuda() {
        assert_eq!(flags("a.cpp b.cu").sources, ["b.cu"]);
        assert_eq!(flags("a.cpp -x cu").sources, ["a.cpp"]);
    }

    #[test]
    fn the_images_architecture_is_built_first() {
        let both = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=[sm_90]";
        for (given, choices) in [
            ("", vec!["-arch=sm_90"]),
            ("-arch=native", vec!["-arch=sm_90"]),
            ("-arch sm_90", vec!["-arch=sm_90"]),
            ("-arch=all", vec!["-arch=sm_90", "-arch=all"]),
            ("-arch=compute_80 -code=sm_80,sm_90", vec!["-arch=compute_80 -code=sm_80,sm_90"]),
            (both, vec!["-gencode=arch=compute_90,code=[sm_90]", both]),
        ] {
            let found = flags(given).architecture_choices(Arch::new(90, None));
            assert_eq!(found.iter().map(|words| words.join(" ")).collect::<Vec<_>>(), choices);
        }
    }
}
