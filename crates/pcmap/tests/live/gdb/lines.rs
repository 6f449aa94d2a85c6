//! The commands that take an offset, a source line or a build command.

use std::collections::BTreeSet;
use std::fs;

use pcmap_testkit::{repo, stdout_of};

use super::scene::{SOURCE, Scene, cubin, line_of, run};
use super::{assert_one_line, positions};
use crate::sandbox::assert_has;

/// The addresses in the scene's own module that start a word of the text.
fn addresses(text: &str) -> BTreeSet<u64> {
    let words = text.split_whitespace().filter_map(|word| word.strip_prefix("0x"));
    let numbers = words.filter_map(|digits| u64::from_str_radix(digits, 16).ok());
    numbers.filter(|address| address >> 16 == 0x7f3a_5d2b).collect()
}

/// By nvdisasm, on a build with lines: the addresses that have this line as their innermost.
fn truth(scene: &Scene, mark: &str) -> BTreeSet<u64> {
    let built = cubin(&scene.toolkit, &["-arch=sm_90", "-lineinfo"]);
    let listing = stdout_of(scene.toolkit.command("nvdisasm").args(["-c", "-g"]).arg(built));
    let wanted = format!("line {}", line_of(mark).split_once(':').unwrap().1);
    let (mut is_wanted, mut all) = (false, BTreeSet::new());
    for line in listing.lines().map(str::trim) {
        if line.starts_with("//## File") {
            is_wanted = line.ends_with(&wanted);
        } else if let Some((offset, _)) = line.strip_prefix("/*").and_then(|it| it.split_once("*/"))
        {
            all.extend(is_wanted.then(|| scene.start + u64::from_str_radix(offset, 16).unwrap()));
        }
    }
    all
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_takes_an_offset_and_lists_around_any_address() {
    for scene in Scene::in_every_debugger(&["-lineinfo"]) {
        let offset = format!("{:#x}", scene.chain - scene.start);
        let [by_offset, past, listed, by_sum, whole] = scene.run([
            &format!("pcmap {offset}"),
            "pcmap 0x7770",
            &format!("pcmap-list {offset} 1"),
            &format!("pcmap-list $errorpc - {} 1", scene.load - scene.chain),
            "pcmap-list $errorpc",
        ]);
        assert_eq!(by_offset, scene.command_line(scene.chain));
        assert_one_line(&past, "0x7770 is past the end");
        assert_eq!((listed.matches("/*0").count(), &listed), (3, &by_sum));
        assert_has(&listed, &[&format!("=> /*{:04x}*/", scene.chain - scene.start)]);
        assert_has(&whole, &[&format!("=> /*{:04x}*/", scene.load - scene.start)]);
        let number = line_of("callee").replace("scene.cu:", "");
        let source = format!("cells) {{\n  => {number}      return cells[STRIDE] + 7;");
        assert_has(&whole, &[&source, "struct x {"]);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_finds_a_line_and_breaks_there() {
    for flags in [&["-lineinfo"][..], &[]] {
        for scene in Scene::in_every_debugger(flags) {
            let line = line_of("innermost");
            let (find, stop) = (format!("pcmap {line}"), format!("pcmap-break {line}"));
            let twin = cubin(&scene.toolkit, &["-arch=sm_90", "-lineinfo"]);
            let with = format!("pcmap-with {}", twin.display());
            let [before, _, _, found, set, listed, blank, function] = scene.run([
                &stop,
                "delete",
                if flags.is_empty() { &with } else { "echo" },
                &find,
                &stop,
                "info breakpoints",
                "pcmap-break scene.cu:6",
                "pcmap-break scene",
            ]);
            if flags.is_empty() {
                assert_has(&before, &["no loaded instruction", "pcmap-rebuild"]);
                assert!(!before.contains("Breakpoint") && !before.contains("--"), "{before}");
                // The other loaded build has different code, so it can only be aligned.
                assert_has(&set, &["exact, from the identical", "may stop at another line"]);
            } else {
                assert!(!set.contains("approximate"), "{set}");
            }
            let truth = truth(&scene, "innermost");
            assert!(truth.contains(&scene.chain));
            assert_eq!(addresses(&found), truth);
            assert_eq!(addresses(&listed), BTreeSet::from([*truth.first().unwrap()]));
            assert_has(&blank, &["Nearest lines with code"]);
            assert_one_line(&function, "write `pcmap-break FILE:LINE`");
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_breaks_in_each_block_that_has_the_line() {
    for scene in Scene::in_every_debugger(&["-lineinfo"]) {
        // A call ends a block, and this line has code on both sides of one.
        let [_, listed] = scene.run([&format!("pcmap-break {}", line_of("f")), "info breakpoints"]);
        let (truth, set) = (truth(&scene, "f"), addresses(&listed));
        let after_call = truth.range(scene.calls[0] + 1..).next();
        let expected = truth.first().into_iter().chain(after_call).copied().collect();
        assert_eq!(set, expected);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_rebuilds_a_plain_build() {
    for scene in Scene::in_every_debugger(&[]) {
        fs::create_dir(scene.sandbox.path("my src")).unwrap();
        fs::copy(repo(SOURCE), scene.sandbox.path("my src/scene.cu")).unwrap();
        let nvcc = scene.toolkit.path_of("nvcc");
        let macros: String = (0..20).map(|number| format!(" -DUNUSED_{number}=1")).collect();
        let command = format!("{}{macros} -arch=sm_90 'my src/scene.cu'", nvcc.display());
        let mut gdb = scene.debugger();
        gdb.args(["-ex", "target cudacore core"]);
        let [advice, failed, dropped, built, shown, backtrace, _, cleared] = run(
            &scene.sandbox,
            &mut gdb,
            [
                "pcmap",
                "pcmap-rebuild nvcc a.cu; touch ran && touch ran $(touch ran)",
                "pcmap-rebuild",
                &format!("pcmap-rebuild {command}"),
                "pcmap-rebuild",
                "pcmap-bt",
                "pcmap-rebuild --clear",
                "pcmap",
            ],
        );
        assert!(advice.contains("pcmap-rebuild nvcc") && !advice.contains("--"), "{advice}");
        assert_has(&failed, &["no shell runs the command", "dropped"]);
        assert_one_line(&dropped, "No command is set");
        assert_one_line(&shown, &command);
        assert_has(&built, &["exact, from the identical code"]);
        assert_eq!(positions(&built), [line_of("callee")]);
        assert_eq!(positions(&backtrace).last(), Some(&line_of("scene")));
        assert_eq!(cleared, advice);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn cuda_gdb_points_to_the_command_that_was_meant() {
    for scene in Scene::in_every_debugger(&[]) {
        fs::copy(repo(SOURCE), scene.sandbox.path("scene.cu")).unwrap();
        let many = format!("pcmap-rebuild nvcc{}", " -g".repeat(64));
        let [help, own, backtrace, rebuild, flag, source, added, long] = run(
            &scene.sandbox,
            &mut scene.debugger(),
            [
                "pcmap help",
                "help user-defined",
                "pcmap bt",
                "pcmap --rebuild 'nvcc a.cu'",
                "pcmap --json",
                "pcmap-with scene.cu",
                "pcmap-with",
                &many,
            ],
        );
        let defined = own.lines().filter_map(|line| line.split(' ').next());
        let public = |name: &&str| name.starts_with("pcmap") && !name.starts_with("pcmap--");
        let names = Vec::from_iter(defined.filter(public).filter(|it| *it != "pcmap-on-stop"));
        assert!(names.len() >= 9, "{own}");
        assert_has(&help, &names);
        assert_one_line(&backtrace, "`pcmap-bt`");
        assert_one_line(&rebuild, "`pcmap-rebuild COMMAND`");
        assert_one_line(&flag, "no flags");
        assert_has(&source, &["scene.cu is source code", "pcmap-rebuild"]);
        assert_one_line(&added, "Nothing is added");
        assert_one_line(&long, "put them in quotes");
    }
}
