//! Bundles, and the raw trace that they can describe. An input is a tar archive, or else a
//! manifest, a capture and an ELF file to make one of.

use cstrace_encode::containers::elf::Elf;
use cstrace_encode::frames;

use crate::captures::{Folder, check, join, split};
use crate::units::{Protocol, TRACE_ID, Unit};
use crate::{Target, perf, snapshot};

const MANIFEST: &str = "cstrace-bundle.json";
const MEMBERS: [&str; 3] = [MANIFEST, "capture/trace", "elf/1/app"];

pub struct Bundle(Folder);

impl Bundle {
    pub fn new() -> Self {
        Self(Folder::new())
    }
}

fn archive<'a>(members: impl Iterator<Item = (&'a str, &'a [u8])>) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

fn manifest(capture: &str, elfs: &str, raw: &str) -> Vec<u8> {
    format!(
        r#"{{"version":1,"capture":"{capture}","elfs":[{elfs}],"guest_vmlinux":null,
        "trust_timestamps":false,"raw":{raw}}}"#
    )
    .into()
}

impl Target for Bundle {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let mut data = perf::calls(&[0x1000]);
        data.mmap2(Default::default(), 0x2000..0x3000, Elf::FIRST_PAGE, "/app");
        let elf = r#"{"member":"elf/1/app","address":4096}"#;
        let recording =
            [manifest(MEMBERS[1], elf, "null"), data.finish(), perf::elf(0, "main").finish()];
        let mut seeds = vec![join(&recording)];
        seeds.push(archive(MEMBERS.into_iter().zip(recording.iter().map(Vec::as_slice))));

        let (files, index) =
            (snapshot::samples().next().unwrap(), manifest("snapshot.ini", "", "null"));
        let long_name = "long/".repeat(30) + "name";
        let members = snapshot::FILES.into_iter().zip(files.iter().map(Vec::as_slice));
        let others = [(MANIFEST, &index[..]), (&long_name, &[])];
        seeds.push(archive(others.into_iter().chain(members)));

        for (protocol, name) in Protocol::ALL.into_iter().zip(["etm4", "etm3", "ptm", "stm", "itm"])
        {
            let Unit { core, stream, .. } = Unit::all(protocol).swap_remove(0);
            let framed = frames::format(TRACE_ID, &stream);
            let (register, value) = core.registers[0];
            let registers = match protocol {
                Protocol::Stm => String::new(),
                _ => format!(r#""{register}={value:#x}""#),
            };
            for (trace, framing) in [(&stream, "null"), (&framed, "null"), (&framed, r#""swo""#)] {
                let raw = format!(
                    r#"{{"core":"{}","protocols":["{name}"],"registers":[{registers}],
                    "framing":{framing},"first_frame":null,"aligned":false}}"#,
                    core.kind
                );
                seeds.push(join([&manifest(MEMBERS[1], "", &raw), trace]));
            }
        }
        seeds
    }

    fn run(&self, input: &[u8]) {
        let mut bundle = match input.starts_with(MANIFEST.as_bytes()) {
            true => input.to_vec(),
            false => archive(MEMBERS.into_iter().zip(split(input))),
        };
        // No fuzzer gets past a checksum.
        for block in bundle.chunks_exact_mut(512).filter(|it| it[257..].starts_with(b"ustar")) {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            block.copy_from_slice(header.as_bytes());
        }
        self.0.put("bundle.tar", &bundle);
        self.0.open("bundle.tar").inspect(check);
    }
}
