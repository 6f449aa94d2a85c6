//! Every kind of wait and of finding, with real cuda-gdb as the judge of the threads.

use std::collections::{BTreeMap, BTreeSet};

use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{Dump, cuda_gdb, threads_by_pc};
use pcmap_testkit::hang::scenes::{SCENES, Scene};
use pcmap_testkit::hang::stage::{Kernel, Stage, WAITS};
use serde_json::{Value, json};

use crate::{analyse, findings, hex, lines, list, sandbox, snapshot_of};

fn scenes(stage: &Stage, reports_next: bool) -> impl Iterator<Item = (&'static Scene, Dump)> {
    SCENES.iter().filter(|scene| scene.archs.contains(&stage.arch)).map(move |scene| {
        let kernel = Kernel { reports_next, ..stage.kernel(scene.kernel).unwrap() };
        (scene, Dump::of(stage.module.clone(), (scene.grid)(kernel)))
    })
}

fn check(stage: &Stage, scene: &Scene, snapshot: &Value, reports_next: bool) {
    let about = format!("{} {}:\n{}", stage.name, scene.kernel, crate::digest(snapshot));
    let sites = list(snapshot, "sites");
    // Threads after a barrier may have passed it, and a guard may let them skip it.
    let may_move = |site: &Value| {
        let location = &site["location"];
        location["sass"]["guard"].is_string()
            || reports_next && list(site, "pcs").iter().any(|pc| *pc != location["address"])
    };
    let expected = match scene.finding {
        "divergent_barrier likely" if sites.iter().any(may_move) => "divergent_barrier possible",
        finding => finding,
    };
    assert_eq!(findings(snapshot), [expected], "{about}");
    let (wait, mark) = scene.suspect;
    assert_eq!(
        (&sites[0]["wait"], &sites[0]["role"]),
        (&json!(wait), &json!("suspect")),
        "{about}"
    );
    let source = &sites[0]["location"]["source"];
    let line = lines(&sites[0]["location"])[source["user_frame"].as_u64().unwrap() as usize];
    assert_eq!(line, stage.line(mark), "{about}");
    let waits: BTreeSet<&str> = sites.iter().map(|site| site["wait"].as_str().unwrap()).collect();
    assert_eq!(Vec::from_iter(waits).join(" "), scene.waits, "{about}");
    for site in &sites[1..] {
        let role = match site["wait"].as_str().unwrap() {
            "none" => "running",
            other if other == wait => "suspect",
            _ => "victim",
        };
        assert_eq!(site["role"], role, "{about}");
    }
}

fn our_threads_by_pc(snapshot: &Value) -> BTreeMap<u64, u64> {
    let mut counts = BTreeMap::new();
    for site in list(snapshot, "sites") {
        let threads = list(site, "threads_by_pc").iter().map(|count| count.as_u64().unwrap());
        assert_eq!(site["threads"], threads.clone().sum::<u64>());
        for (pc, threads) in list(site, "pcs").iter().zip(threads) {
            *counts.entry(hex(pc)).or_default() += threads;
        }
    }
    counts
}

/// All of the sites but what only registers, memory and stacks tell.
fn outline(snapshot: &Value) -> Vec<Value> {
    let outline = |site: &Value| {
        let fields =
            ["wait", "role", "threads", "warps", "blocks", "pcs", "threads_by_pc", "members"];
        json!([
            fields.map(|field| &site[field]),
            site["location"]["offset"],
            site["location"]["source"]
        ])
    };
    list(snapshot, "sites").iter().map(outline).collect()
}

fn judged_by_cuda_gdb(arch: &str) {
    let toolkit = Toolkit::newest();
    let stage = Stage::build(&toolkit, WAITS, arch, "-lineinfo");
    for (scene, dump) in scenes(&stage, false) {
        let sandbox = sandbox();
        dump.write(&sandbox.path("core"));
        let of_dump = snapshot_of(&sandbox.run(&["hang", "core", "--json", "--no-tools"]).exits(0));
        check(&stage, scene, &of_dump, false);

        let commands = ["info cuda kernels", "info cuda threads kernel any", "x/i $pc"];
        let transcript = cuda_gdb(&toolkit, &sandbox.path("core"), &commands);
        assert_eq!(our_threads_by_pc(&of_dump), threads_by_pc(&transcript), "{}", scene.kernel);
        sandbox.write("gdb.txt", &transcript);
        let arguments =
            ["hang", "gdb.txt", "--json", "--no-tools", "--with", stage.cubin.to_str().unwrap()];
        let of_transcript = snapshot_of(&sandbox.run(&arguments).exits(0));
        assert_eq!(outline(&of_transcript), outline(&of_dump), "{}:\n{transcript}", scene.kernel);
        assert_eq!(findings(&of_transcript), findings(&of_dump), "{}", scene.kernel);
        assert_eq!(of_transcript["signature"], of_dump["signature"]);
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn stuck_scenes_agree_with_cuda_gdb_on_sm_80() {
    judged_by_cuda_gdb("sm_80");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn stuck_scenes_agree_with_cuda_gdb_on_sm_90a() {
    judged_by_cuda_gdb("sm_90a");
}

#[test]
#[ignore = "needs several CUDA toolkits"]
fn stuck_scenes_agree_with_cuda_gdb_on_sm_100a() {
    judged_by_cuda_gdb("sm_100a");
}

#[test]
#[ignore = "needs several CUDA toolkits"]
fn stuck_scenes_agree_with_cuda_gdb_on_sm_120() {
    judged_by_cuda_gdb("sm_120");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn blocked_warps_may_report_the_next_instruction_with_any_compiler() {
    for toolkit in Toolkit::all() {
        for arch in ["sm_80", "sm_90a", "sm_100a", "sm_120"]
            .into_iter()
            .filter(|arch| toolkit.supports(arch))
        {
            let stage = Stage::build(&toolkit, WAITS, arch, "-lineinfo");
            for (scene, dump) in scenes(&stage, true) {
                check(&stage, scene, &analyse(&dump), true);
            }
        }
    }
}
