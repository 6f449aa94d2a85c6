//! Files of every kind, told by their content.

use object::write::Object;
use object::{Architecture, BinaryFormat, Endianness, SectionKind};

use crate::{built, bytes_of, field, images, instructions, sandbox};

fn host_object(machine: Architecture, sections: &[(&str, &[u8])]) -> Vec<u8> {
    let mut object = Object::new(BinaryFormat::Elf, machine, Endianness::Little);
    for (name, content) in sections {
        let id = object.add_section(Vec::new(), name.as_bytes().into(), SectionKind::ReadOnlyData);
        object.append_section_data(id, content, 8);
    }
    object.write().unwrap()
}

fn images_in(content: &[u8], flags: &[&str]) -> Vec<serde_json::Value> {
    let sandbox = sandbox();
    images(sandbox.write("misleading.txt", content).to_str().unwrap(), flags)
}

#[test]
fn kinds_suffixes_and_line_information_are_listed() {
    let listed = |name| {
        let describe = |image: &serde_json::Value| {
            format!("{} {} {}", image["kind"], image["arch"], image["line_info"]).replace('"', "")
        };
        images(&built(name), &[]).iter().map(describe).collect::<Vec<_>>()
    };
    assert_eq!(
        listed("lz4.fatbin"),
        ["cubin sm_75 true", "cubin sm_90a true", "cubin sm_100f true"]
    );
    assert_eq!(listed("plain.o"), ["cubin sm_90 false", "ptx sm_90 false"]);
    assert_eq!(listed("ptx.fatbin"), ["ptx sm_90 true"]);
    assert_eq!(listed("lto.o"), ["lto_ir sm_90 false"]);
    assert_eq!(listed("relocatable.o"), ["cubin sm_90 true"]);
}

#[test]
fn counts_are_those_of_the_listing_with_padding_apart() {
    for name in ["basic.sm_90.cubin", "basic.sm_52.cubin"] {
        let all = instructions(&built(name), &[]);
        for function in images(&built(name), &[])[0]["functions"].as_array().unwrap() {
            let own: Vec<_> = all.iter().filter(|it| it["kernel"] == function["name"]).collect();
            assert_eq!(function["instructions"], own.len());
            if name.contains("90") {
                let nops = own.iter().rev().take_while(|it| it["sass"]["opcode"] == "NOP").count();
                assert_eq!(function["padding"], nops + 1, "the last branch is padding too");
            }
        }
    }
}

#[test]
fn hosts_of_any_machine_and_their_archives_give_the_same_images() {
    let expected = images(&built("zstd.fatbin"), &[]);
    for machine in [Architecture::X86_64, Architecture::Aarch64, Architecture::I386] {
        let object = host_object(machine, &[(".nv_fatbin", &bytes_of("zstd.fatbin"))]);
        assert_eq!(field(&images_in(&object, &[]), "id"), field(&expected, "id"));

        let header = format!("!<arch>\n{:<48}{:<10}`\n", "member.o/", object.len());
        let archive = [header.as_bytes(), &object].concat();
        assert_eq!(field(&images_in(&archive, &[]), "id"), field(&expected, "id"));
    }
}

#[test]
fn images_that_cuobjdump_misses_are_searched_last_and_listed_deep() {
    let packed = zstd::encode_all(&*bytes_of("basic.sm_80.cubin"), 3).unwrap();
    let data = [b"noise", &*packed, b"noise", &bytes_of("basic.sm_52.cubin")].concat();
    let (ordinary, other) = (bytes_of("zstd.fatbin"), bytes_of("lz4.fatbin"));
    let sections = [(".nv_fatbin", &*ordinary), (".cask_resource", &other), (".ldata", &data)];
    let object = host_object(Architecture::X86_64, &sections);
    assert_eq!(field(&images_in(&object, &[]), "arch"), ["sm_80", "sm_120"]);
    let deep = images_in(&object, &["--deep"]);
    assert_eq!(field(&deep[2..], "arch"), ["sm_75", "sm_90a", "sm_100f", "sm_80", "sm_52"]);
    assert_eq!(field(&deep[2..], "found"), ["hidden"; 5]);

    let sandbox = sandbox();
    sandbox.write("lib.so", object);
    let total = |arch| {
        let run = sandbox.run(&["lib.so", "shallow+16", "--arch", arch, "--json", "--no-tools"]);
        run.exits(0).documents()[0]["total"].clone()
    };
    assert_eq!([total("sm_80"), total("sm_52"), total("sm_90")], [1, 1, 1]);
}

#[test]
fn an_architecture_newer_than_any_tool_is_mapped() {
    let mut cubin = bytes_of("basic.sm_90.cubin");
    cubin[0x31] = 150;
    let sandbox = sandbox();
    sandbox.write("future.cubin", cubin);
    let run = sandbox.run(&["future.cubin", "shallow+0", "--arch", "sm_150"]);
    run.exits(0).prints("sm_150").prints("basic.cu:4").prints("No operand text");
}

#[test]
fn a_32_bit_fermi_cubin_lists_its_kernels_and_maps_offsets() {
    let mut object = Object::new(BinaryFormat::Elf, Architecture::I386, Endianness::Little);
    let code = object.add_section(Vec::new(), b".text._Z3oldPi".into(), SectionKind::Text);
    object.append_section_data(code, &[0x55; 0x48], 4);
    let mut cubin = object.write().unwrap();
    // Its machine, and the SM number in its flags.
    (cubin[18], cubin[36]) = (190, 20);
    let function = &images_in(&cubin, &[])[0]["functions"][0];
    assert_eq!((&function["demangled"], &function["size"]), (&"old(int*)".into(), &0x48.into()));
    assert_eq!(function["instructions"], 9);

    let sandbox = sandbox();
    sandbox.write("old.cubin", cubin);
    sandbox
        .run(&["old.cubin", "old+64"])
        .exits(0)
        .prints("old(int*)+0x40   sm_20")
        .prints("listing");
    sandbox.run(&["old.cubin", "old+72"]).exits(1).warns("0x48 bytes long");
}
