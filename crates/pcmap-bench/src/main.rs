//! Measures pcmap beside a peer in the same run, checks that they agree, and prints ratios.

mod align;
mod annotate;
mod batch;
mod daemon;
mod disasm;
mod figure;
mod hang;
mod listing;
mod measure;
mod queries;
mod ranks;
mod setting;

use anyhow::{Result, ensure};

use crate::setting::Setting;

type Topic = (&'static str, fn(&Setting) -> Result<()>);

const TOPICS: &[Topic] = &[
    ("align", align::run),
    ("queries", queries::run),
    ("list", listing::run),
    ("batch", batch::run),
    ("disasm", disasm::run),
    ("daemon", daemon::run),
    ("annotate", annotate::run),
    ("hang", hang::run),
    ("ranks", ranks::run),
];

fn main() -> Result<()> {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names: Vec<&str> = TOPICS.iter().map(|(name, _)| *name).collect();
    for name in &wanted {
        ensure!(names.contains(&name.as_str()), "no topic {name}: try {}", names.join(", "));
    }
    for (name, run) in TOPICS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}");
            run(&Setting::new()?)?;
        }
    }
    Ok(())
}
