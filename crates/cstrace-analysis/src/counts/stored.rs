//! The bytes that an [`Aggregate`] is kept as. Every version must stay readable.
//!
//! They are [`MAGIC`], the version in four bytes, a protocol buffer, and the XXH3 digest of all
//! that in eight bytes. Both numbers are little-endian.

use std::collections::BTreeSet;

use cstrace_decode::isa::Isa;
use prost::Message;
use twox_hash::XxHash3_64;

use super::{Aggregate, Binary, BinaryId, Block, Edge, EdgeKind, Linking, Lost, Place};
use crate::symbols::Segment;

const MAGIC: &[u8] = b"cstrace profile\n";
const VERSION: u32 = 1;

// A position in one of these is part of the format.
const ISAS: [Isa; 3] = [Isa::A64, Isa::A32, Isa::T32];
const LINKINGS: [Linking; 4] =
    [Linking::Fixed, Linking::PositionIndependent, Linking::Module, Linking::None];
const KINDS: [Option<EdgeKind>; 8] = [
    None,
    Some(EdgeKind::Jump),
    Some(EdgeKind::Call),
    Some(EdgeKind::IndirectJump),
    Some(EdgeKind::IndirectCall),
    Some(EdgeKind::Return),
    Some(EdgeKind::ExceptionReturn),
    Some(EdgeKind::Exception),
];

#[derive(Message)]
struct Stored {
    #[prost(uint64, tag = "1")]
    captures: u64,
    /// The binaries, and those that edges lead to.
    #[prost(string, repeated, tag = "2")]
    ids: Vec<String>,
    #[prost(message, repeated, tag = "3")]
    binaries: Vec<StoredBinary>,
    #[prost(message, repeated, tag = "4")]
    losses: Vec<StoredLoss>,
}

#[derive(Message)]
struct StoredBinary {
    /// An index into the IDs.
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(uint64, tag = "3")]
    linking: u64,
    /// Address, offset, size, and whether it is executable.
    #[prost(uint64, repeated, tag = "4")]
    segments: Vec<u64>,
    /// Start, size, size of the last instruction, instructions, instruction set, kind of branch,
    /// whether that is conditional, runs, and times taken.
    #[prost(uint64, repeated, tag = "5")]
    blocks: Vec<u64>,
    /// Source, kind, one more than the index of the target's ID or else 0, target, and count.
    #[prost(uint64, repeated, tag = "6")]
    edges: Vec<u64>,
}

#[derive(Message)]
struct StoredLoss {
    #[prost(string, tag = "1")]
    cause: String,
    #[prost(string, optional, tag = "2")]
    file: Option<String>,
    #[prost(uint64, tag = "3")]
    count: u64,
    #[prost(uint64, tag = "4")]
    bytes: u64,
}

impl Aggregate {
    /// Bytes that this and every later release can load. Equal sums give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let binaries = &self.counts.binaries;
        let edges = binaries.values().flat_map(|binary| &binary.edges);
        let mut ids = BTreeSet::from_iter(binaries.keys());
        ids.extend(edges.filter_map(|edge| Some(&edge.to.as_ref()?.binary)));
        let ids = Vec::from_iter(ids);
        let loss = |((cause, file), lost): (&(String, Option<String>), &Lost)| StoredLoss {
            cause: cause.clone(),
            file: file.clone(),
            count: lost.count,
            bytes: lost.bytes,
        };
        let stored = Stored {
            captures: self.captures,
            ids: ids.iter().map(ToString::to_string).collect(),
            binaries: binaries.iter().map(|(id, binary)| store(id, binary, &ids)).collect(),
            losses: self.losses.iter().map(loss).collect(),
        };
        seal(VERSION, &stored)
    }

    /// Loads what [`Self::to_bytes`] gave, and trusts none of it.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let body = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
        let (&version, body) = body.ok_or("is not a stored profile")?;
        if let version @ (0 | 2..) = u32::from_le_bytes(version) {
            return Err(format!("has format {version}, and this cstrace reads up to {VERSION}"));
        }
        let whole = body.split_last_chunk().filter(|(_, digest)| {
            **digest == XxHash3_64::oneshot(&bytes[..bytes.len() - 8]).to_le_bytes()
        });
        let (body, _) = whole.ok_or("is damaged: its digest does not match")?;
        let stored = Stored::decode(body).map_err(|why| format!("is damaged: {why}"))?;
        let mut sum = load(stored).ok_or("is damaged: it holds impossible counts")?;
        Self::check_weight(sum.weight()).map_err(|why| format!("is damaged: {why}"))?;
        sum.counts.binaries.values_mut().for_each(Binary::normalise);
        Ok(sum)
    }
}

fn seal(version: u32, stored: &Stored) -> Vec<u8> {
    let mut bytes = [MAGIC, &version.to_le_bytes(), &stored.encode_to_vec()].concat();
    bytes.extend(XxHash3_64::oneshot(&bytes).to_le_bytes());
    bytes
}

fn code<T: PartialEq>(all: &[T], value: T) -> u64 {
    all.iter().position(|it| *it == value).expect("every value has a code") as u64
}

fn of_code<T: Clone>(all: &[T], code: u64) -> Option<T> {
    all.get(usize::try_from(code).ok()?).cloned()
}

fn store(id: &BinaryId, binary: &Binary, ids: &[&BinaryId]) -> StoredBinary {
    let index = |id: &BinaryId| ids.partition_point(|other| *other < id) as u64;
    let segment = |it: &Segment| [it.address, it.offset, it.size, it.executable.into()];
    let block = |it: &Block| {
        let (size, last_size) = (it.end - it.start, it.end - it.last);
        let (isa, branch) = (code(&ISAS, it.isa), code(&KINDS, it.branch));
        let (instructions, conditional) = (it.instructions.into(), it.conditional.into());
        [it.start, size, last_size, instructions, isa, branch, conditional, it.runs, it.taken]
    };
    let edge = |it: &Edge| {
        let (binary, to) = it.to.as_ref().map_or((0, 0), |to| (index(&to.binary) + 1, to.offset));
        [it.from, code(&KINDS, Some(it.kind)), binary, to, it.count]
    };
    StoredBinary {
        id: index(id),
        name: binary.name.clone(),
        linking: code(&LINKINGS, binary.linking),
        segments: binary.segments.iter().flat_map(segment).collect(),
        blocks: binary.blocks.iter().flat_map(block).collect(),
        edges: binary.edges.iter().flat_map(edge).collect(),
    }
}

fn load(stored: Stored) -> Option<Aggregate> {
    let ids = stored.ids.iter().map(|id| BinaryId::parse(id)).collect::<Option<Vec<_>>>()?;
    let mut sum = Aggregate { captures: stored.captures, ..Aggregate::default() };
    for binary in stored.binaries {
        let id = of_code(&ids, binary.id)?;
        if sum.counts.binaries.insert(id, load_binary(binary, &ids)?).is_some() {
            return None;
        }
    }
    for StoredLoss { cause, file, count, bytes } in stored.losses {
        sum.lose((cause, file), Lost { count, bytes });
    }
    Some(sum)
}

fn rows<T, const N: usize>(numbers: &[u64], row: impl Fn([u64; N]) -> Option<T>) -> Option<Vec<T>> {
    let (rows, []) = numbers.as_chunks() else { return None };
    rows.iter().copied().map(row).collect()
}

fn load_binary(stored: StoredBinary, ids: &[BinaryId]) -> Option<Binary> {
    let truth = |code| of_code(&[false, true], code);
    let segment = |[address, offset, size, executable]: [u64; 4]| {
        Some(Segment { address, offset, size, executable: truth(executable)? })
    };
    let block = |row: [u64; 9]| {
        let [start, size, last_size, instructions, isa, branch, conditional, runs, taken] = row;
        let end = start.checked_add(size).filter(|_| last_size <= size && taken <= runs)?;
        Some(Block {
            start,
            last: end - last_size,
            end,
            instructions: instructions.try_into().ok()?,
            isa: of_code(&ISAS, isa)?,
            branch: of_code(&KINDS, branch)?,
            conditional: truth(conditional)?,
            runs,
            taken,
        })
    };
    let edge = |[from, kind, binary, offset, count]: [u64; 5]| {
        let to = match binary.checked_sub(1) {
            Some(index) => Some(Place { binary: of_code(ids, index)?, offset }),
            None => None,
        };
        Some(Edge { from, kind: of_code(&KINDS, kind)??, to, count })
    };
    Some(Binary {
        name: stored.name,
        linking: of_code(&LINKINGS, stored.linking)?,
        segments: rows(&stored.segments, segment)?,
        blocks: rows(&stored.blocks, block)?,
        edges: rows(&stored.edges, edge)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sound() -> Stored {
        let binary = StoredBinary {
            name: "a.out".to_owned(),
            segments: vec![0x1000, 0, 0x100, 1],
            blocks: vec![0x10, 8, 4, 2, 0, 1, 1, 5, 4],
            edges: vec![0x14, 1, 1, 0x10, 4],
            ..StoredBinary::default()
        };
        Stored { captures: 1, ids: vec!["ab".to_owned()], binaries: vec![binary], losses: vec![] }
    }

    #[test]
    fn sound_bytes_come_back() {
        let bytes = seal(1, &sound());
        let sum = Aggregate::from_bytes(&bytes).unwrap();
        assert_eq!((sum.counts.instructions(), sum.to_bytes()), (10, bytes));
    }

    #[test]
    fn a_right_digest_does_not_excuse_impossible_counts() {
        let faults: [fn(&mut Stored); 10] = [
            |it| it.ids[0] = "../ab".to_owned(),
            |it| it.binaries[0].id = 1,
            |it| it.binaries.extend(sound().binaries),
            |it| it.binaries[0].blocks.truncate(8),
            |it| it.binaries[0].blocks[0] = u64::MAX,
            |it| it.binaries[0].blocks[2] = 12,
            |it| it.binaries[0].blocks[7] = u64::MAX,
            |it| it.binaries[0].blocks[8] = 6,
            |it| it.binaries[0].edges[1] = 0,
            |it| it.binaries[0].edges[2] = 2,
        ];
        for (at, fault) in faults.into_iter().enumerate() {
            let mut stored = sound();
            fault(&mut stored);
            let why = Aggregate::from_bytes(&seal(1, &stored)).unwrap_err();
            assert!(why.starts_with("is damaged"), "{at}: {why}");
        }
    }
}
