//! The gdb commands, in real cuda-gdb on synthetic dumps, and in plain gdb.

mod faults;
mod lines;
mod scene;

use std::fs;

use pcmap_core::Location;
use pcmap_testkit::dump::{Dump, Grid, Module, Thread};
use pcmap_testkit::{Toolkit, fixture, repo, stdout_of};

use self::scene::{SOURCE, Scene, cubin, debugger, line_of, run};
use crate::sandbox::{Sandbox, assert_has};

const EVERY_QUESTION: [&str; 10] = [
    "pcmap",
    "pcmap $pc - 80",
    "pcmap 0x10",
    "pcmap scene.cu:8",
    "pcmap-bt",
    "pcmap-list",
    "pcmap-list $pc",
    "pcmap-args",
    "pcmap-break scene.cu:8",
    "pcmap-hang",
];

#[track_caller]
fn assert_one_line(text: &str, part: &str) {
    assert!(text.lines().count() == 1 && text.contains(part), "no lone `{part}` in:\n{text}");
}

/// Each `scene.cu:N` that starts a line.
fn positions(text: &str) -> Vec<String> {
    let first_words = text.lines().filter_map(|line| line.split_whitespace().next());
    first_words.filter(|word| word.starts_with("scene.cu:")).map(str::to_owned).collect()
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_gets_the_command_lines_answers() {
    for scene in Scene::in_every_debugger(&["-lineinfo"]) {
        let [here, fault, sum, backtrace, list, _, outer, _, other_warp, other_backtrace] = scene
            .run([
                "pcmap $pc",
                "pcmap $errorpc",
                "pcmap ( $pc - 48 ) + 16",
                "pcmap-bt",
                "pcmap-list 2",
                "up",
                "pcmap",
                "cuda thread 40",
                "pcmap",
                "pcmap-bt",
            ]);
        assert_eq!(here, scene.command_line(scene.load + 16));
        assert_eq!(fault, scene.command_line(scene.load));
        assert_eq!(sum, scene.command_line(scene.load - 16));
        assert_eq!(other_warp, scene.command_line(scene.chain));
        assert_eq!(positions(&fault), [line_of("callee")]);
        let chain = ["innermost", "middle", "outermost", "chain"].map(line_of);
        assert_eq!([positions(&other_warp), positions(&other_backtrace)], [chain.clone(), chain]);
        assert!(outer.starts_with(&scene.command_line(scene.calls[0])), "{outer}");
        assert_has(&outer, &["f<a<b>, (char)99>(x&)", "This is the frame's call"]);

        let frames: Vec<_> = backtrace.split('#').skip(1).collect();
        assert_eq!(frames.len(), 3);
        assert_eq!(positions(frames[0]), positions(&here));
        for (frame, call, mark) in [(1, scene.calls[0], "f"), (2, scene.calls[1], "scene")] {
            assert_has(frames[frame], &[&format!("at {call:#x}")]);
            assert_eq!(positions(frames[frame]), [line_of(mark)]);
        }

        let rows: Vec<_> = list.lines().filter(|line| line.contains("/*0")).collect();
        assert!(rows.len() == 5 && rows[2].starts_with("  => "), "{list}");
        assert_has(rows[1], &["LDG.E", "ld.volatile", &line_of("callee"), "return cells["]);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_gets_a_plain_builds_line_from_a_twin() {
    for scene in Scene::in_every_debugger(&[]) {
        let twin = cubin(&scene.toolkit, &["-arch=sm_90", "-lineinfo"]);
        scene.sandbox.install(&twin, "line info/twin");
        let [_, before, _, after, _, forgotten] = scene.run([
            "cuda thread 40",
            "pcmap",
            "pcmap-with line info",
            "pcmap",
            "pcmap-with --clear",
            "pcmap",
        ]);
        assert!(positions(&before).is_empty() && !before.contains("--with"), "{before}");
        assert_has(&before, &["=> /*", "LDG.E", "pcmap-with"]);
        assert_eq!(positions(&after), ["innermost", "middle", "outermost", "chain"].map(line_of));
        assert_has(&after, &["exact, from the identical code of", "return *cell;"]);
        assert_eq!(forgotten, before);

        // The daemon runs by now, and was started with neither this variable nor this folder.
        let mut gdb = scene.debugger();
        gdb.env("PCMAP_PATH", "twin").args(["-ex", "target cudacore core"]);
        let [.., listed] =
            run(&scene.sandbox, &mut gdb, ["cuda thread 40", "cd line info", "pcmap"]);
        assert_eq!(positions(&listed), positions(&after));
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_explains_a_hang() {
    for scene in Scene::in_every_debugger(&["-lineinfo"]) {
        fs::copy(repo("examples/spin.nvcudmp"), scene.sandbox.path("core")).unwrap();
        for [hang] in [scene.run(["pcmap-hang"]), scene.run_as_if_live(["pcmap-hang"])] {
            assert_has(
                &hang,
                &["relax<<<4096, 64>>>", "spin.cu:5 peek < :12 grid_wait", "suspect"],
            );
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_answers_alike_in_every_language() {
    for scene in Scene::in_every_debugger(&["-lineinfo"]) {
        let all = "define all\npcmap\npcmap $errorpc\npcmap-bt\npcmap-list 1\npcmap-hang\n\
                   pcmap 0x10\npcmap-list $errorpc 1\npcmap-args\npcmap-break scene.cu:8\n\
                   pcmap-with .\npcmap-with --clear\npcmap-auto on\nhook-stop\nend\n";
        fs::write(scene.sandbox.path("all"), all).unwrap();
        let [_, _, c, _, fortran, _, rust] = scene.run([
            "source all",
            "up",
            "all",
            "set language fortran",
            "all",
            "set language rust",
            "all",
        ]);
        let without_warning = |text: &str| {
            text.lines()
                .filter(|line| !line.contains("current language") && !line.starts_with("Note: "))
                .map(|line| line.split_once("Breakpoint ").map_or(line, |(_, rest)| &rest[1..]))
                .collect::<Vec<_>>()
                .join("\n")
        };
        assert_has(&c, &["frame's call", "#2 ", "fault", "Breakpoint 1 at", "c[0x0][0x210]"]);
        assert_eq!(
            [&fortran, &rust].map(|it| without_warning(it)),
            [&c, &c].map(|it| without_warning(it))
        );
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_shows_a_debug_builds_inlined_frames_once() {
    for toolkit in Toolkit::all() {
        let (sandbox, built) = (Sandbox::new(), cubin(&toolkit, &["-arch=sm_90", "-G"]));
        let listing = stdout_of(sandbox.pcmap(&["disasm", "--json", "--no-tools"]).arg(&built));
        let mut all = listing.lines().map(|line| serde_json::from_str::<Location>(line).unwrap());
        let deep =
            all.find(|it| it.source.as_ref().is_some_and(|it| it.frames.len() == 4)).unwrap();
        let module = Module::load(&fs::read(built).unwrap(), 0x7f3a_5d2b_0000);
        let pc = module.address_of(&deep.kernel) + deep.offset.0;
        let grid = Grid::new(&module, &deep.kernel, [1, 1, 1], [1, 1, 1]);
        Dump::of(module, grid.resident(1, |_, _| Some(Thread::at(pc))))
            .write(&sandbox.path("core"));
        let [_, own, ours, _, above] = run(
            &sandbox,
            &mut debugger(&sandbox, &toolkit.path_of("cuda-gdb")),
            ["target cudacore core", "backtrace", "pcmap-bt", "up", "pcmap"],
        );
        assert!(own.matches('#').count() > 1 && ours.matches('#').count() == 1, "{own}{ours}");
        assert_eq!(positions(&ours).len(), 4);
        assert!(
            above.contains(&format!("at {pc:#x}")) && !above.contains("frame's call"),
            "{above}"
        );
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_is_left_as_it_was() {
    const STATE: &str = "define state\ncuda thread\nframe\noutput/x $pc\noutput $\noutput $_\n\
                         show print demangle\nshow confirm\nshow language\nend\n";
    for scene in Scene::in_every_debugger(&["-lineinfo"]) {
        fs::write(scene.sandbox.path("state.gdb"), STATE).unwrap();
        let [.., before, _, _, _, _, _, _, _, _, _, _, _, after, history] = scene.run([
            "source state.gdb",
            "set confirm on",
            "cuda thread 5",
            "up",
            "print 77",
            "state",
            "source pcmap.gdb",
            "pcmap",
            "pcmap $errorpc",
            "pcmap-bt",
            "pcmap-list",
            "pcmap-hang",
            "pcmap-args",
            "pcmap scene.cu:8",
            "pcmap-break scene.cu:8",
            "pcmap-auto on",
            "hook-stop",
            "state",
            "print 78",
        ]);
        assert_has(&before, &["thread (5,0,0)", "#1 ", "77", "operations is on"]);
        assert_eq!((after, history), (before, "$2 = 78\n".to_owned()));
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_lives_through_each_failure_with_one_line() {
    for scene in Scene::in_every_debugger(&["-lineinfo"]) {
        for said in run(&scene.sandbox, &mut scene.debugger(), EVERY_QUESTION) {
            assert_one_line(&said, "no program is running");
        }
        let mut lost = scene.debugger();
        lost.env("PATH", "/usr/bin:/bin").args(["-ex", "target cudacore core"]);
        let others = ["pcmap-with .", "pcmap-rebuild nvcc a.cu", "pcmap-auto on"];
        let commands: [_; 13] = [&EVERY_QUESTION[..], &others].concat().try_into().unwrap();
        for said in run(&scene.sandbox, &mut lost, commands) {
            assert_one_line(&said, "not on PATH");
        }
        let [nowhere, unknown, negative, missing, neither] = scene.run([
            "pcmap 0x123400000000",
            "pcmap nonsense",
            "pcmap-list -3",
            "pcmap-with no such | touch ran",
            "pcmap-auto maybe",
        ]);
        assert_one_line(&nowhere, "0x123400000000 is in no GPU code");
        assert_one_line(&unknown, "nonsense");
        assert_one_line(&negative, "count of instructions");
        assert_one_line(&missing, "no such | touch ran: No such file");
        assert_one_line(&neither, "`pcmap-auto on`");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_prints_each_stop_and_keeps_the_users_hook() {
    for scene in Scene::in_every_debugger(&["-lineinfo"]) {
        // A dump never stops, so the hook is run by its name.
        let [_, on, again, stop, _, silent] = scene.run([
            "cuda thread 40",
            "pcmap-auto on",
            "pcmap-auto on",
            "hook-stop",
            "pcmap-auto off",
            "hook-stop",
        ]);
        assert_eq!([on, again, silent], ["", "", ""]);
        assert_one_line(
            &stop,
            &format!("{:#x}   {} innermost < ", scene.chain, line_of("innermost")),
        );

        for (name, body) in [("own", ""), ("both", "pcmap-on-stop\n")] {
            let hook = format!("define hook-stop\necho mine\\n\n{body}end\n");
            fs::write(scene.sandbox.path(name), hook).unwrap();
        }
        let [_, refusal, own, _, accepted, both] = scene.run([
            "source own",
            "pcmap-auto on",
            "hook-stop",
            "source both",
            "pcmap-auto on",
            "hook-stop",
        ]);
        assert_one_line(&refusal, "add the line `pcmap-on-stop`");
        assert_eq!([own, accepted], ["mine\n", ""]);
        assert_has(&both, &["mine\n", "scene.cu:"]);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_without_its_copy_takes_only_a_file_with_the_same_instructions() {
    for scene in Scene::in_every_debugger(&["-lineinfo"]) {
        let expected = scene.command_line(scene.load);
        let [_, _, removed] =
            scene.run(["backtrace", "shell rm tmp*/cuda-dbg/*/*/elf*", "pcmap $errorpc"]);
        assert_eq!(removed, expected);

        let with =
            |flags: &[&str]| format!("pcmap-with {}", cubin(&scene.toolkit, flags).display());
        let empty = "shell truncate -s0 tmp*/cuda-dbg/*/*/elf*";
        let program = ["-arch=sm_80", "-lineinfo", "-gencode=arch=compute_90,code=sm_90"];
        let program = scene.toolkit.build(&[SOURCE], &program, "scene");
        scene.sandbox.install(&program, "my program");
        // A live debugger reads instructions from the GPU. On a dump, it must have them already.
        let commands = [
            "frame apply all disassemble",
            empty,
            "pcmap $errorpc",
            &with(&["-arch=sm_80", "-lineinfo"]),
            "pcmap $errorpc",
            "pcmap-with --clear",
            &with(&["-arch=sm_90", "-lineinfo", "-DSTRIDE=4"]),
            "pcmap $errorpc",
            &with(&["-arch=sm_90", "-lineinfo"]),
            "pcmap $errorpc",
        ];
        // cuda-gdb gives its disassembler the path through a shell.
        let plain_folder = || {
            fs::create_dir_all(scene.sandbox.path("tmp")).unwrap();
            let mut gdb = scene.debugger();
            gdb.env("TMPDIR", scene.sandbox.path("tmp"));
            gdb
        };
        let open = ["-ex", "target cudacore core"];
        let [_, _, nothing, _, other_arch, _, _, stale, _, right] =
            run(&scene.sandbox, plain_folder().args(open), commands);
        assert_one_line(&nothing, "no file that it loaded has it");
        assert_one_line(&other_arch, "(sm_80) differs from the running code");
        assert_one_line(&stale, "(sm_90) differs from the running code");
        let [_, _, unasked] = run(
            &scene.sandbox,
            plain_folder().args(open).arg("my program"),
            ["frame apply all disassemble", empty, "pcmap $errorpc"],
        );
        for (found, file) in [(right, "scene.cubin, whose"), (unasked, "my program, whose")] {
            assert_eq!(found.lines().next(), expected.lines().next());
            assert_eq!(positions(&found), positions(&expected));
            assert_has(&found, &[file]);
        }
        let [.., unchecked] =
            run(&scene.sandbox, plain_folder().args(open), ["backtrace", empty, "pcmap"]);
        assert_has(&unchecked, &["no file on disk can be checked"]);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_prints_what_its_manual_page_shows() {
    let page = fs::read_to_string(repo("docs/cuda-gdb.md")).unwrap();
    let sessions = page.split("```gdb\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let session: String = sessions.collect();
    let steps = session.split("(cuda-gdb) ").skip(1).map(|step| step.split_once('\n').unwrap());
    let (commands, shown): (Vec<_>, Vec<_>) = steps.unzip();
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(repo("examples"), sandbox.path("examples")).unwrap();
    let mut gdb = debugger(&sandbox, &Toolkit::newest().path_of("cuda-gdb"));
    let printed: [_; 9] = run(&sandbox, &mut gdb, commands.try_into().unwrap());
    for (printed, shown) in printed.iter().zip(shown) {
        assert_has(printed, &shown.split("...\n").collect::<Vec<_>>());
    }
}

#[test]
#[ignore = "needs gdb"]
fn plain_gdb_sources_the_script_and_is_told_of_host_frames() {
    let sandbox = Sandbox::new();
    let mut gdb = debugger(&sandbox, "gdb".as_ref());
    let [again, help, _, stop, here, backtrace, list, hang, arguments, line, _] = run(
        &sandbox,
        gdb.arg("/bin/true"),
        [
            "source pcmap.gdb",
            "help user-defined",
            "pcmap-auto on",
            "starti",
            "pcmap",
            "pcmap-bt",
            "pcmap-list",
            "pcmap-hang",
            "pcmap-args",
            "pcmap-break a.cu:1",
            "continue",
        ],
    );
    assert_eq!(again, "");
    assert!(help.contains("pcmap-bt -- Print") && !help.contains("User-defined."), "{help}");
    assert!(stop.contains("Program stopped") && !stop.contains("pcmap"), "{stop}");
    assert_one_line(&here, "which is not GPU code");
    assert_one_line(&list, "which is not GPU code");
    assert_one_line(&hang, "no GPU thread is running");
    assert_one_line(&backtrace, "no frame on the GPU");
    assert_one_line(&arguments, "no frame on the GPU");
    assert_one_line(&line, "no GPU code is loaded yet");
}

#[test]
#[ignore = "needs gdb"]
fn plain_gdb_keeps_added_paths_for_one_run() {
    let sandbox = Sandbox::new();
    let odd = "f<a<b>, 'c'>(x&) 100%d; $(touch ran)";
    for name in [odd, "two  spaces", "one", "two"] {
        fs::copy(fixture("map/basic.sm_90.cubin"), sandbox.path(name)).unwrap();
    }
    let [.., listed] = run(
        &sandbox,
        &mut debugger(&sandbox, "gdb".as_ref()),
        [
            &format!("pcmap-with {odd}"),
            "pcmap-with \"two  spaces\"",
            "pcmap-with one two",
            "pcmap-with",
        ],
    );
    let line = |name| format!("with {}\n", sandbox.path(name).display());
    assert_eq!(listed, [odd, "two  spaces", "one", "two"].map(line).concat());

    let [later] = run(&sandbox, &mut debugger(&sandbox, "gdb".as_ref()), ["pcmap-with one"]);
    assert_eq!(later, line("one"));
    let beside = sandbox.private("").read_dir().unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(beside.filter(|name| name.to_string_lossy().starts_with("socket.gdb-")).count(), 1);
}
