//! The recorded options that ptxas may be run with again.
//!
//! They come from a binary that a stranger may have sent, so only those that shape code are taken:
//! none that names a file.

/// Long and short names of the options with a value.
const WITH_VALUE: &[[&str; 2]] = &[
    ["allow-expensive-optimizations", "allow-expensive-optimizations"],
    ["def-load-cache", "dlcm"],
    ["def-store-cache", "dscm"],
    ["device-function-maxrregcount", "func-maxrregcount"],
    ["device-stack-protector", "device-stack-protector"],
    ["fmad", "fmad"],
    ["force-load-cache", "flcm"],
    ["force-store-cache", "fscm"],
    ["maxntid", "maxntid"],
    ["maxrregcount", "maxrregcount"],
    ["minnctapersm", "minnctapersm"],
    ["Ofast-compile", "Ofc"],
    ["opt-level", "O"],
    ["position-independent-code", "pic"],
    ["register-usage-level", "regUsageLevel"],
    ["sanitize", "sanitize"],
    ["split-compile", "split-compile"],
];

const SWITCHES: &[[&str; 2]] = &[
    ["compile-as-tools-patch", "astoolspatch"],
    ["compile-only", "c"],
    ["disable-optimizer-constants", "disable-optimizer-consts"],
    ["dont-merge-basicblocks", "no-bb-merge"],
    ["extensible-whole-program", "ewp"],
    ["g-tensor-memory-access-check", "g-tmem-access-check"],
    ["gno-tensor-memory-access-check", "gno-tmem-access-check"],
    ["legacy-bar-warp-wide-behavior", "legacy-bar-warp-wide-behavior"],
    ["make-errors-visible-at-exit", "make-errors-visible-at-exit"],
    ["optimize-float-atomics", "opt-fp-atomics"],
    ["override-directive-values", "override-directive-values"],
    ["preserve-relocs", "preserve-relocs"],
    ["return-at-end", "ret-end"],
    ["sp-bounds-check", "sp-bounds-check"],
];

/// Each in its long form, sorted, so that two spellings of one recipe are equal.
pub(super) fn repeatable(recorded: &str) -> Vec<String> {
    let mut options = std::collections::BTreeMap::new();
    let mut words = recorded.split_whitespace().peekable();
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            continue;
        }
        let word = word.trim_start_matches('-');
        let level = word.strip_prefix('O').filter(|level| level.parse::<u8>().is_ok());
        let (name, joined) = match word.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => level.map_or((word, None), |level| ("O", Some(level))),
        };
        let long_name = |table: &[[&'static str; 2]]| {
            table.iter().find(|names| names.contains(&name)).map(|[long, _]| *long)
        };
        if let Some(long) = long_name(SWITCHES) {
            options.insert(long, format!("--{long}"));
        } else if let Some(long) = long_name(WITH_VALUE)
            && let Some(value) = joined.or_else(|| words.next_if(|next| !next.starts_with('-')))
            && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b',')
        {
            options.insert(long, format!("--{long}={value}"));
        }
    }
    options.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::repeatable;

    #[test]
    fn a_cubins_and_a_fatbins_spelling_are_one_recipe() {
        let expected =
            ["--def-load-cache=cg", "--fmad=false", "--maxrregcount=32", "--opt-level=2"];
        let in_cubin = "-v  -maxrregcount 32 -O 2 -arch sm_90 -dlcm cg -m 64 -fmad false ";
        assert_eq!(repeatable(in_cubin), expected);
        assert_eq!(repeatable("-O3 -O2 -v -dlcm=cg  --fmad false -maxrregcount=32 "), expected);
    }

    #[test]
    fn nothing_that_names_a_file_is_taken() {
        let recorded = "-o /etc/x --options-file=y -optf z in.ptx -dlcm=../a -O -o b -c";
        assert_eq!(repeatable(recorded), ["--compile-only"]);
    }
}
