//! Makes the summaries in `examples/`. `PCMAP_REWRITE_DOCS=1` brings them up to date.

use std::fs;

use pcmap_testkit::{Toolkit, repo};

use crate::Job;
use crate::scenes::{self, BROADCAST, RECEIVE};

#[test]
#[ignore = "needs several CUDA toolkits"]
fn the_ring_examples_are_what_their_dumps_give() {
    let (job, toolkit) = (Job::new(), Toolkit::newest());
    let later = (0..8).map(|rank| (format!("examples/ring/rank{rank}.json"), rank, 41));
    for (name, rank, value) in later.chain([("examples/ring-earlier.json".to_owned(), 0, 17)]) {
        let poll = if rank == 5 { BROADCAST } else { RECEIVE };
        let module = scenes::load(&scenes::cubin("sm_90"), rank);
        let grid = poll.grid(&module, [4, 4, 256], rank);
        let dump = format!("rank{rank}.nvcudmp");
        job.put(&dump, &poll.dump(module, grid, value));
        let tools = toolkit.root.to_str().unwrap();
        let run = job.0.run(&["hang", &dump, "--json", crate::SOURCE_MAP, "--cuda", tools]);
        let fresh = run.exits(0).stdout;
        if std::env::var_os("PCMAP_REWRITE_DOCS").is_some() {
            fs::write(repo(&name), fresh).unwrap();
        } else {
            assert_eq!(fs::read_to_string(repo(&name)).unwrap(), fresh, "{name}");
        }
    }
}
