//! The caches of TorchInductor, PyTorch's extensions, FlashInfer and CuPy, laid out around nvcc's output.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use pcmap_testkit::{Run, Sandbox, Toolkit, oracle, repo};
use serde_json::{Value, json};

const SOURCE: &str = "tests/kernels/jit/extension.cu";
/// CuPy puts the SHA-1 of what follows here. pcmap has no need to check it.
const HASH: &str = "5d41402abc4b2a76b9719d911017c592aa0b1c2d";

/// A sandbox with a plain build.
struct Job {
    sandbox: Sandbox,
    toolkit: Toolkit,
    /// The offset of the kernel's store.
    store: String,
}

fn build(flags: &str) -> Vec<u8> {
    let flags: Vec<_> = flags.split(' ').chain(["-arch=sm_90"]).collect();
    fs::read(Toolkit::newest().build(&[SOURCE], &flags, "built")).unwrap()
}

fn library() -> Vec<u8> {
    build("-shared -Xcompiler -fPIC -cudart none -lineinfo")
}

fn in_cupy(flags: &str) -> Vec<u8> {
    [HASH.as_bytes(), &build(flags)].concat()
}

fn exact() -> Value {
    let source = fs::read_to_string(repo(SOURCE)).unwrap();
    json!([source.lines().position(|it| it.ends_with("// @store")).unwrap() + 1, "identical_twin"])
}

impl Job {
    fn new() -> Self {
        let (sandbox, toolkit) = (Sandbox::new(env!("CARGO_BIN_EXE_pcmap")), Toolkit::newest());
        let listed = oracle::sass(&toolkit, &sandbox.write("plain.cubin", build("-cubin")));
        let store = listed[0].instructions.iter().find(|it| it.opcode() == "STG").unwrap().offset;
        Self { sandbox, toolkit, store: format!("{store:#x}") }
    }

    /// `path` is relative to the folder that holds `home` and `tmp`.
    fn put(&self, path: &str, content: &[u8]) {
        self.sandbox.write(&format!("../{path}"), content);
    }

    /// With `variable` set to the folder `named`.
    fn run(&self, arguments: &[&str], variable: &str) -> Run {
        let mut command = self.sandbox.command(arguments);
        command.arg("--cuda").arg(&self.toolkit.root).env("LOGNAME", "corp\\ada");
        Run::of(command.env(variable, self.sandbox.private("named")), b"")
    }

    fn line(&self, variable: &str) -> Value {
        let answer = self.run(&["plain.cubin", &self.store, "--json"], variable).documents();
        let source = &answer[0]["matches"][0]["source"];
        source.as_object().map_or(Value::Null, |it| json!([it["frames"][0]["line"], it["basis"]]))
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn each_cache_is_found_at_its_default_place_and_under_its_variables() {
    let (cubin, library, cupy) =
        (build("-cubin -lineinfo"), library(), in_cupy("-cubin -lineinfo"));
    let flashinfer = ".cache/flashinfer/0.5.2/90a/cached_ops/scale/scale.so";
    let job = Job::new();
    for (variable, path, content) in [
        ("TRITON_HOME", "named/.triton/cache/KEY/scale.cubin", &cubin),
        ("UNUSED", "tmp/torchinductor_corp_ada/triton/0/KEY/scale.cubin", &cubin),
        ("TORCHINDUCTOR_CACHE_DIR", "named/triton/3/KEY/scale.cubin", &cubin),
        ("TORCHINDUCTOR_CACHE_DIR", "named/xy/cxyz.so", &library),
        ("UNUSED", "home/.cache/torch_extensions/py312_cu132/scale/scale.so", &library),
        ("XDG_CACHE_HOME", "named/torch_extensions/py312_cu132/scale/scale_v1.so", &library),
        ("TORCH_EXTENSIONS_DIR", "named/scale/scale.so", &library),
        ("UNUSED", &format!("home/{flashinfer}"), &library),
        ("FLASHINFER_WORKSPACE_BASE", &format!("named/{flashinfer}"), &library),
        ("UNUSED", &format!("home/.cupy/kernel_cache/{HASH}.cubin"), &cupy),
        ("CUPY_CACHE_DIR", &format!("named/{HASH}.cubin"), &cupy),
        ("CUPY_CACHE_DIR", &format!("named/{HASH}.cubin"), &in_cupy("-ptx -lineinfo")),
    ] {
        job.put(path, content);
        assert_eq!(job.line(variable), exact(), "{path}");
        let report = job.run(&["doctor", "--json"], variable).documents().remove(0);
        let listed =
            report["checks"].as_array().unwrap().iter().find(|it| it["name"] == "JIT caches");
        let mut folders = listed.unwrap()["found"].as_array().unwrap().iter();
        let file = job.sandbox.private(path);
        assert!(folders.any(|it| file.starts_with(&it.as_str().unwrap()[20..])), "{report}");
        fs::remove_file(file).unwrap();
        assert_eq!(job.line(variable), Value::Null, "{path}");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_namesake_gives_no_line_and_no_note() {
    let job = Job::new();
    let arguments = ["plain.cubin", &job.store];
    let alone = job.run(&arguments, "UNUSED").stdout;
    job.put("named/a.cubin", &in_cupy("-cubin -lineinfo -DFACTOR=5"));
    job.put("named/b.cubin", &in_cupy("-ptx -lineinfo -DFACTOR=5"));
    job.put("named/c.cubin", &in_cupy("-cubin -lineinfo")[..2000]);
    assert_eq!(job.run(&arguments, "CUPY_CACHE_DIR").stdout, alone);
    // Named, they are aligned with.
    job.run(&["plain.cubin", &job.store, "--with", "../named"], "UNUSED").prints("~extension.cu");

    // The index has the damaged file, which is now mended in place.
    job.put("named/c.cubin", &in_cupy("-cubin -lineinfo"));
    assert_eq!(job.line("CUPY_CACHE_DIR"), exact());
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_cache_is_indexed_only_for_code_that_needs_it() {
    // The index is the only thing that a search can add to pcmap's own cache.
    let is_indexed = |binary: &str, pc, variable| {
        let entries = |variable| {
            let job = Job::new();
            job.put("named/KEY/scale.cubin", &build("-cubin -DFACTOR=5"));
            std::thread::sleep(std::time::Duration::from_millis(50));
            job.run(&[repo(binary).to_str().unwrap(), pc, "--no-tools"], variable).exits(0);
            job.sandbox.run(&["cache", "--json"]).documents()[0]["entries"].as_u64().unwrap()
        };
        entries(variable) > entries("UNUSED")
    };
    let plain = "tests/fixtures/map/plain.o";
    assert!(is_indexed(plain, "divide+16", "TORCH_EXTENSIONS_DIR"));
    assert!(!is_indexed("examples/spin", "0x10", "TORCH_EXTENSIONS_DIR"));
    // Only the first has a name that Triton could have given it.
    assert!(is_indexed(plain, "branchy+16", "TRITON_CACHE_DIR"));
    assert!(!is_indexed(plain, "divide+16", "TRITON_CACHE_DIR"));
}

#[test]
#[ignore = "needs a CUDA toolkit and root"]
fn what_another_user_put_in_a_shared_folder_is_not_trusted() {
    let job = Job::new();
    let (shared, cache) = ("tmp", "tmp/torchinductor_corp_ada");
    job.put(&format!("{cache}/triton/0/KEY/scale.cubin"), &build("-cubin -lineinfo"));
    std::os::unix::fs::chown(job.sandbox.private(cache), Some(54321), None).unwrap();
    assert_eq!(job.line("UNUSED"), exact());

    fs::set_permissions(job.sandbox.private(shared), fs::Permissions::from_mode(0o1777)).unwrap();
    assert_eq!(job.line("UNUSED"), Value::Null);
    job.run(&["doctor"], "UNUSED").prints("not searched: another user owns");
}
