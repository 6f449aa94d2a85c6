//! Listings that were cut or wrapped on their way here. A line must not reach further than it did.

use crate::{chain, sandbox};

const FIRST: &str =
    "code for sm_90\nFunction : k\n//## File \"/a.cu\", line 5\n/*0000*/ MOV R1, R2 ;\n";

#[test]
fn a_line_ends_where_rows_or_comments_are_missing() {
    let cases: [(&str, &str, &[&str]); 9] = [
        ("", "0010", &["a.cu:5"]),
        ("", "0500", &[]),
        ("...\n//## File \"/b.cu\", line 9", "0500", &["b.cu:9"]),
        ("//## File \"/b.cu\", line 9\n...", "0500", &[]),
        ("//## File \"/b.cu\",\nline 9", "0010", &[]),
        ("//## File\n\"/b.cu\", line 9", "0010", &[]),
        (
            "//## File \"/b.h\", line 2 inlined at\n\"/a.cu\", line 6\n//## File \"/a.cu\", line 6",
            "0010",
            &[],
        ),
        (
            "//## File \"/b.h\", line 2\ninlined at \"/a.cu\", line 6\n//## File \"/a.cu\", line 6",
            "0010",
            &[],
        ),
        (
            "//## File \"/b.h\", line 2 inlined at \"/a.cu\", line 6\n//## File \"/a.cu\", line 6",
            "0010",
            &["b.h:2", "a.cu:6"],
        ),
    ];
    for (between, offset, expected) in cases {
        let sandbox = sandbox();
        sandbox.write("saved", format!("{FIRST}{between}\n/*{offset}*/ EXIT ;\n"));
        let answers = sandbox.run(&["saved", "0", offset, "--json"]).exits(0).documents();
        assert_eq!(chain(&answers[0]["matches"][0]), ["a.cu:5"]);
        assert_eq!(chain(&answers[1]["matches"][0]), expected, "{between}");
    }
}

#[test]
fn an_opcode_that_is_all_prefix_aligns_like_any_other() {
    let sandbox = sandbox();
    let rest = "/*0010*/ U_ R0, 1.5 ;\n/*0020*/ MOV R0, -0x-8000000000000000 ;\n/*0030*/ EXIT ;\n";
    sandbox.write("plain", format!("code for sm_90\nFunction : k\n/*0000*/ MOV R1, R2 ;\n{rest}"));
    sandbox.write("twin", format!("{FIRST}/*0010*/ EXIT ;\n"));
    sandbox.run(&["plain", "0x10", "--with", "twin"]).exits(0).prints("U_ R0, 1.5");
}
