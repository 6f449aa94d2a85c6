//! Libraries that nobody here wrote, against cuobjdump and nvdisasm. `tests/libraries` runs this.

use std::collections::BTreeSet;
use std::path::Path;

use pcmap_testkit::agreement::Compared;
use pcmap_testkit::{Library, Sandbox, Toolkit, oracle, stdout_of};
use serde_json::Value;

const SAMPLES: usize = 12;

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn functions(image: &Value) -> &[Value] {
    image["functions"].as_array().unwrap()
}

fn cuobjdump(flags: &[&str], library: &Path) -> String {
    stdout_of(Toolkit::newest().command("cuobjdump").args(flags).arg(library))
}

/// Checks the images' names and each one's kernels, and returns the cubins.
fn compare_listing(sandbox: &Sandbox, library: &Path) -> Vec<Value> {
    let listing = sandbox.run(&["list", "--json", library.to_str().unwrap()]).exits(0).documents();
    let of_kind = |kind: &str| -> Vec<Value> {
        let images = listing[0]["images"].as_array().unwrap().iter();
        images.filter(|image| image["kind"] == kind).cloned().collect()
    };
    for (kind, flag) in [("cubin", "-lelf"), ("ptx", "-lptx")] {
        let printed = cuobjdump(&[flag], library);
        let theirs = printed.lines().filter_map(|line| Some(line.split_once(": ")?.1));
        assert!(of_kind(kind).iter().map(|image| text(&image["name"])).eq(theirs), "{kind} names");
    }
    let (cubins, symbols) = (of_kind("cubin"), cuobjdump(&["-symbols"], library));
    let tables: Vec<_> = symbols.split("Fatbin elf code:").skip(1).collect();
    assert_eq!(tables.len(), cubins.len());
    let mut kernels = 0;
    for (image, table) in cubins.iter().zip(tables) {
        let entries =
            table.lines().filter(|line| line.contains("STO_ENTRY") && !line.contains(" U "));
        let theirs: BTreeSet<_> =
            entries.filter_map(|line| line.split_whitespace().last()).collect();
        let ours = functions(image).iter().filter(|function| function["is_kernel"] == true);
        assert_eq!(ours.map(|kernel| text(&kernel["name"])).collect::<BTreeSet<_>>(), theirs);
        kernels += theirs.len();
    }
    println!("{} cubins with {kernels} kernels agree", cubins.len());
    cubins
}

/// Cubins, each with one of its kernels, at random among those that a toolkit can disassemble.
fn draw(cubins: &[Value]) -> Vec<(&Value, &Value)> {
    let toolkit = Toolkit::newest();
    let readable = cubins.iter().filter(|image| toolkit.disassembles(text(&image["arch"])));
    let all = readable.flat_map(|image| functions(image).iter().map(move |kernel| (image, kernel)));
    fastrand::Rng::with_seed(7).choose_multiple(all.filter(|it| it.1["is_kernel"] == true), SAMPLES)
}

fn instructions(sandbox: &Sandbox, library: &Path, image: &Value, kernel: &Value) -> Vec<Value> {
    let narrow = ["--kernel", text(&kernel["name"]), "--image", text(&image["id"])];
    let arguments = [&["disasm", "--json", "--no-tools", library.to_str().unwrap()], &narrow[..]];
    let mut locations = sandbox.run(&arguments.concat()).exits(0).documents();
    // A library may hold one image twice.
    locations.truncate(kernel["instructions"].as_u64().unwrap() as usize);
    locations
}

/// The image as a file of its own.
fn extract(sandbox: &Sandbox, library: &Path, image: &Value) -> std::path::PathBuf {
    let mut cuobjdump = Toolkit::newest().command("cuobjdump");
    stdout_of(
        cuobjdump.args(["-xelf", text(&image["name"])]).arg(library).current_dir(sandbox.path("")),
    );
    sandbox.path(text(&image["name"]))
}

fn check(library: Library) {
    let (sandbox, path) = (Sandbox::new(env!("CARGO_BIN_EXE_pcmap")), library.path());
    let mut compared = Compared::default();
    for (image, kernel) in draw(&compare_listing(&sandbox, &path)) {
        let ours = instructions(&sandbox, &path, image, kernel);
        let cubin = extract(&sandbox, &path, image);
        let printed = cuobjdump(&["-sass", "-fun", text(&kernel["name"])], &cubin);
        let mut printed = oracle::parse_sass(&printed);
        printed.retain(|function| kernel["name"] == *function.name);
        compared.sass(&ours, &printed);
        if image["line_info"] == true {
            compare_lines(&ours, &cubin, text(&kernel["name"]), &mut compared);
        }
        std::fs::remove_file(cubin).unwrap();
    }
    println!("{library:?}, {SAMPLES} kernels: {compared:?}");
    assert_eq!(compared.source_lines > 0, library == Library::CausalConv1d);
}

fn compare_lines(ours: &[Value], cubin: &Path, kernel: &str, compared: &mut Compared) {
    use object::{Object, ObjectSymbol};
    let bytes = std::fs::read(cubin).unwrap();
    let index = object::File::parse(&*bytes).unwrap().symbol_by_name(kernel).unwrap().index().0;
    let annotations = |flag| {
        let mut nvdisasm = Toolkit::newest().command("nvdisasm");
        nvdisasm.args(["-c", flag, "-fun", &index.to_string()]).arg(cubin);
        oracle::parse_annotations(&stdout_of(&mut nvdisasm))
    };
    // nvdisasm shows no source lines from a table that conda damaged.
    if !ours[0]["notes"].to_string().contains("repaired_line_table") {
        compared.source(ours, &annotations("-gi"), true);
    }
    compared.ptx(ours, &annotations("-gp"));
}

#[test]
fn cublaslt() {
    check(Library::CublasLt);
}

#[test]
fn curand() {
    check(Library::Curand);
}

#[test]
fn nccl() {
    check(Library::Nccl);
}

#[test]
fn causal_conv1d() {
    check(Library::CausalConv1d);
}
