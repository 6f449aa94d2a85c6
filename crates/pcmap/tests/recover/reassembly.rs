//! PTX made into a twin by ptxas, and PTX aligned where there is no ptxas.

use std::os::unix::fs::MetadataExt;

use pcmap_testkit::{Toolkit, stdout_of};

use crate::{Project, assert_approximate, assert_exact, note};

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_binary_alone_gives_exact_lines_of_its_own_ptx() {
    for project in Toolkit::all().into_iter().map(Project::new) {
        let build = "-c basic.cu -arch=sm_90 -maxrregcount=24 -Xptxas -O2,-dlcm=cg --fmad=false";
        project.nvcc(&format!("{build} -o plain.o"));
        project.nvcc(&format!("{build} -o truth.o -lineinfo"));
        let mut cuobjdump = project.toolkit.command("cuobjdump");
        stdout_of(cuobjdump.args(["-xptx", "all", "plain.o"]).current_dir(project.path("")));
        let text = std::fs::read_to_string(project.path("plain.1.sm_90.ptx")).unwrap();
        let squeezed = |line: &str| line.split("//").next().unwrap().replace([' ', '\t'], "");
        let lines: Vec<_> = text.lines().map(squeezed).collect();

        let truth = project.disasm("truth.o", &["--no-tools"]);
        for (ours, truth) in project.disasm("plain.o", &[]).iter().zip(&truth) {
            let statement = |ptx: &serde_json::Value| ptx["text"].as_str().map(squeezed);
            assert_eq!(statement(&ours["ptx"]), statement(&truth["ptx"]), "{ours}");
            assert!(ours["source"].is_null());
            if let Some(line) = ours["ptx"]["line"].as_u64() {
                assert_eq!(Some(&lines[line as usize - 1]), statement(&ours["ptx"]).as_ref());
                assert_eq!(ours["ptx"]["file"], "plain.1.sm_90.ptx");
                assert_eq!(ours["ptx"]["basis"], "identical_twin");
            }
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn reassembly_shows_progress_once_and_is_then_cached() {
    let project = Project::newest();
    project.nvcc("-rdc=true -arch=sm_90 linked_main.cu linked_library.cu -o plain");
    let first = project.ask(&["plain", "from_library+32"]).warns("assembling").prints("PTX ");
    let second = project.ask(&["plain", "from_library+32"]);
    assert_eq!((&second.stdout, &*second.stderr), (&first.stdout, ""));
    assert!(first.stdout.contains("(plain.input."), "{}", first.stdout);
    assert_eq!(project.private("tmp").read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn ptx_with_loc_lines_gives_exact_source_lines() {
    for project in Toolkit::all().into_iter().map(Project::new) {
        project.nvcc("-c basic.cu -arch=sm_80 -Xptxas -O1 -o plain.o");
        project.nvcc("-c basic.cu -arch=sm_80 -Xptxas -O1 -o truth.o -lineinfo");
        project.nvcc("-ptx basic.cu -arch=sm_80 -lineinfo");
        let truth = project.disasm("truth.o", &["--no-tools"]);
        let ours = project.disasm("plain.o", &["--with", "basic.ptx"]);
        assert_exact(&ours, &truth);
        assert_eq!(ours[0]["ptx"]["file"], "basic.ptx");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn ptx_is_aligned_when_no_ptxas_may_run() {
    let project = Project::newest();
    project.nvcc("-cubin spin.cu -arch=sm_90 -o plain");
    project.nvcc("-cubin spin.cu -arch=sm_90 -o truth -lineinfo");
    project.nvcc("-ptx spin.cu -arch=sm_90 -lineinfo");
    let ours = project.disasm("plain", &["--with", "spin.ptx", "--no-tools"]);
    assert_approximate(&ours, &project.disasm("truth", &["--no-tools"]), "aligned_ptx");

    let source = std::fs::File::options().write(true).open(project.path("spin.cu")).unwrap();
    source.set_modified(std::time::SystemTime::now() + std::time::Duration::from_secs(60)).unwrap();
    project.ask(&["plain", "0x210", "--with", "spin.ptx"]).prints("is newer than spin.ptx");
}

#[test]
#[ignore = "needs several CUDA toolkits"]
fn another_releases_ptxas_gives_only_approximate_lines() {
    let (old, new) = (Project::new(Toolkit::all().remove(0)), Project::newest());
    old.nvcc("-c spin.cu -arch=sm_90 -o plain.o");
    old.nvcc("-c spin.cu -arch=sm_90 -o truth.o -lineinfo");
    old.nvcc("-ptx spin.cu -arch=sm_90 -lineinfo");
    let (plain, ptx) = (old.path("plain.o"), old.path("spin.ptx"));
    let alone = new.disasm(plain.to_str().unwrap(), &[]);
    assert!(alone[0]["ptx"].is_null());
    assert!(note(&alone[0], "no_matching_ptxas").unwrap().contains("CUDA 12.4"));
    let ours = new.disasm(plain.to_str().unwrap(), &["--with", ptx.to_str().unwrap()]);
    assert_approximate(&ours, &old.disasm("truth.o", &["--no-tools"]), "aligned_sass");
}

#[test]
fn a_slow_or_broken_ptxas_costs_the_ptx_line_and_nothing_else() {
    let plain = pcmap_testkit::fixture("map/plain.o");
    for (action, complaint) in
        [("sleep 600", "--tool-timeout"), ("echo bad input >&2; exit 1", "bad input")]
    {
        let sandbox = pcmap_testkit::Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
        let version = "[ $1 = --version ] && echo 'release 13.2, V13' && exit";
        sandbox.script("bin/ptxas", &format!("{version}\n{action}"));
        let run = sandbox.run(&[
            plain.to_str().unwrap(),
            "hidden+48",
            "--cuda",
            ".",
            "--tool-timeout",
            "3",
        ]);
        run.exits(0).prints("=> /*0030*/  LDG").prints(complaint);
        assert_eq!(sandbox.private("tmp").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn an_interrupt_leaves_no_tool_running_and_no_temporary_file() {
    let sandbox = pcmap_testkit::Sandbox::new(env!("CARGO_BIN_EXE_pcmap"));
    let pipe = sandbox.path("alive");
    stdout_of(std::process::Command::new("mkfifo").arg(&pipe));
    let version = "[ $1 = --version ] && echo 'release 13.2, V13' && exit";
    sandbox.script("bin/ptxas", &format!("{version}\nsleep 600 > '{}' & wait", pipe.display()));
    let plain = pcmap_testkit::fixture("map/plain.o");
    let mut command = sandbox.command(&[plain.to_str().unwrap(), "hidden+48", "--cuda", "."]);
    let mut pcmap = command.stderr(std::process::Stdio::null()).spawn().unwrap();

    // Opening the pipe waits for the tool's child, and reading it waits for that child's end.
    let (sender, opened) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(std::fs::File::open(pipe).unwrap()));
    let mut alive = opened.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
    let folders = sandbox.private("tmp").read_dir().unwrap();
    let modes: Vec<_> = folders.map(|it| it.unwrap().metadata().unwrap().mode() & 0o777).collect();
    assert_eq!(modes, [0o700]);
    stdout_of(std::process::Command::new("sh").args(["-c", &format!("kill -TERM {}", pcmap.id())]));
    assert!(!pcmap.wait().unwrap().success());
    assert_eq!(std::io::Read::read(&mut alive, &mut [0]).unwrap(), 0);
    assert_eq!(sandbox.private("tmp").read_dir().unwrap().count(), 0);
}
