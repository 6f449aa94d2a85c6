//! Writes each case's synthetic dump and cubin: `dump_cases FOLDER [CASE...]`.

use std::path::Path;

use pcmap_testkit::hang::cases::CASES;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (folder, names) = arguments.split_first().expect("usage: dump_cases FOLDER [CASE...]");
    for case in
        CASES.iter().filter(|case| names.is_empty() || names.iter().any(|it| it == case.name))
    {
        for (arch, state) in case.states() {
            let file = |end: &str| Path::new(folder).join(format!("{}.{arch}.{end}", case.name));
            std::fs::copy(&state.stage.cubin, file("cubin")).expect("the folder is writable");
            state.dump.write(&file("nvcudmp"));
            state.dump.without_global_memory().write(&file("small.nvcudmp"));
        }
    }
}
