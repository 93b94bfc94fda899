//! OpenCSD's C API. An input is a [`Header`], sixteen calls to make between pieces, and trace.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cstrace_encode::frames;
use opencsd_c_api as _;

use crate::Target;
use crate::units::{Protocol, TRACE_ID, Unit};

type Tree = *mut c_void;
type Any = *const c_void;

unsafe extern "C" {
    safe fn ocsd_create_dcd_tree(source: u32, flags: u32) -> Tree;
    safe fn ocsd_destroy_dcd_tree(tree: Tree);
    fn ocsd_dt_create_decoder(
        tree: Tree,
        name: *const c_char,
        flags: u32,
        config: Any,
        id: *mut u8,
    ) -> u32;
    safe fn ocsd_dt_remove_decoder(tree: Tree, id: u8) -> u32;
    fn ocsd_dt_set_gen_elem_outfn(tree: Tree, function: Any, context: Any) -> u32;
    fn ocsd_dt_attach_packet_callback(
        tree: Tree,
        id: u8,
        kind: u32,
        function: Any,
        context: Any,
    ) -> u32;
    fn ocsd_dt_process_data(
        tree: Tree,
        op: u32,
        index: u32,
        size: u32,
        bytes: *const u8,
        used: *mut u32,
    ) -> u32;
    fn ocsd_dt_add_buffer_mem_acc(
        tree: Tree,
        address: u64,
        spaces: u32,
        bytes: *const u8,
        size: u32,
    ) -> u32;
    fn ocsd_dt_add_callback_mem_acc(
        tree: Tree,
        first: u64,
        last: u64,
        spaces: u32,
        function: Any,
        context: Any,
    ) -> u32;
    safe fn ocsd_dt_remove_mem_acc(tree: Tree, address: u64, spaces: u32) -> u32;
    safe fn ocsd_dt_set_mem_acc_cacheing(tree: Tree, enable: c_int, size: u16, pages: c_int)
    -> u32;
    safe fn ocsd_dt_reset_decode_stats(tree: Tree, id: u8) -> u32;
    fn ocsd_gen_elem_str(element: Any, text: *mut c_char, size: c_int) -> u32;
    fn ocsd_pkt_str(protocol: u32, packet: Any, text: *mut c_char, size: c_int) -> u32;
}

const DATA: u32 = 0;
const END: u32 = 1;
const FLUSH: u32 = 2;
const RESET: u32 = 3;
const WAIT: u32 = 3;
const FATAL: u32 = 6;
const ANY_SPACE: u32 = 0xff;

/// The unit, the tree's flags, two bytes of the decoder's, the client's habits, the length of a
/// piece, and four bits to flip in the registers.
type Header = [u8; 10];

pub struct Client(Vec<Unit>);

/// What the callbacks get.
struct Session<'a> {
    unit: &'a Unit,
    tree: Tree,
    habits: u8,
    /// `ocsd_trace_protocol_t`.
    protocol: u32,
    callbacks: AtomicU32,
}

impl Client {
    pub fn new() -> Self {
        Self(Protocol::ALL.into_iter().flat_map(Unit::all).collect())
    }
}

impl Target for Client {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let seed = |(unit, at): (&Unit, u8)| {
            let memory = frames::format(TRACE_ID, &unit.stream);
            let (flags, trace) = match at % 3 {
                0 => (0, unit.stream.clone()),
                1 => (4, memory),
                _ => (1, frames::trace_port(&memory, 4, |_| false)),
            };
            [&[at, flags, 0, 0, at.wrapping_mul(37), 63, 0, 0, 0, 0], &[0; 16][..], &trace].concat()
        };
        self.0.iter().zip(0..).step_by(2).map(seed).collect()
    }

    fn run(&self, input: &[u8]) {
        let Some((header, rest)) = input.split_first_chunk() else { return };
        let Some((calls, trace)) = rest.split_first_chunk::<16>() else { return };
        let [unit, tree_flags, low, high, habits, piece, ref flips @ ..]: Header = *header;
        let unit = &self.0[usize::from(unit) % self.0.len()];
        let (name, protocol, config) = describe(unit, flips);
        let tree = ocsd_create_dcd_tree((tree_flags == 0).into(), tree_flags.into());
        let session = Session { unit, tree, habits, protocol, callbacks: AtomicU32::new(0) };
        let create = || {
            let kind = if session.has(0) { 1 } else { 2 };
            session.add_decoder(name, u32::from_le_bytes([0, low, high, 0]) >> 4 | kind, &config);
        };
        create();
        session.add_code();
        // Indexes wrap at 4 GiB.
        let mut index = if session.has(1) { u32::MAX - 255 } else { 0 };
        for (piece, call) in trace.chunks(usize::from(piece) + 1).zip(calls.iter().cycle()) {
            session.feed(index, piece);
            index = index.wrapping_add(piece.len() as u32);
            match call {
                1 => _ = session.send(RESET, index, &[]),
                2 => _ = session.send(END, index, &[]),
                3 => _ = session.send(FLUSH, index, &[]),
                4 => _ = ocsd_dt_remove_decoder(tree, TRACE_ID),
                5 => create(),
                6 => _ = ocsd_dt_remove_mem_acc(tree, unit.core.dumps[0].address, ANY_SPACE),
                7 => session.add_code(),
                8 | 9 => _ = ocsd_dt_set_mem_acc_cacheing(tree, (call % 2).into(), 0, 0),
                10 => _ = ocsd_dt_reset_decode_stats(tree, TRACE_ID),
                11 => index = index.wrapping_mul(31),
                12 => _ = session.send(DATA, index, piece),
                13 => ocsd_destroy_dcd_tree(tree),
                _ => {}
            }
        }
        session.send(END, index, &[]);
        ocsd_destroy_dcd_tree(tree);
    }
}

/// The decoder's name and protocol, and the words of its configuration structure.
fn describe(unit: &Unit, flips: &[u8]) -> (&'static CStr, u32, [u32; 13]) {
    let profile = ["Cortex-M", "Cortex-R"].iter().position(|it| unit.core.kind.starts_with(it));
    let v3 = "ETMIDR ETMCR ETMCCER ETMTRACEIDR - profile";
    let (name, protocol, fields) = match unit.protocol {
        Protocol::Etm4 if unit.core.source_kind == "ETE" => (
            c"ETE",
            6,
            "TRCIDR0 TRCIDR1 TRCIDR2 TRCIDR8 TRCDEVARCH TRCCONFIGR TRCTRACEIDR - profile",
        ),
        Protocol::Etm4 => (
            c"ETMV4I",
            2,
            "TRCIDR0 TRCIDR1 TRCIDR2 TRCIDR8 - - - - - TRCCONFIGR TRCTRACEIDR - profile",
        ),
        Protocol::Etm3 => (c"ETMV3", 1, v3),
        Protocol::Ptm => (c"PTM", 4, v3),
        Protocol::Stm => (c"STM", 5, "STMTCSR"),
        Protocol::Itm => (c"ITM", 7, "ITMTCR"),
    };
    let mut fields = fields.split(' ');
    let word = |_| match fields.next().unwrap_or_default() {
        "profile" => profile.map_or(3, |at| at as u32 + 1),
        name => unit.register(name, flips),
    };
    (name, protocol, std::array::from_fn(word))
}

impl Session<'_> {
    fn has(&self, habit: u8) -> bool {
        self.habits >> habit & 1 != 0
    }

    fn context(&self) -> Any {
        std::ptr::from_ref(self).cast()
    }

    fn add_decoder(&self, name: &CStr, flags: u32, config: &[u32; 13]) {
        let (tree, mut id) = (self.tree, 0);
        // SAFETY: `config` is as long as the longest structure, each callback has its kind's
        // type, and the session outlives its tree.
        unsafe {
            ocsd_dt_create_decoder(tree, name.as_ptr(), flags, config.as_ptr().cast(), &mut id);
            ocsd_dt_set_gen_elem_outfn(tree, element as Any, self.context());
            if self.has(0) {
                ocsd_dt_attach_packet_callback(tree, id, 0, packet as Any, self.context());
            }
            if self.has(2) {
                ocsd_dt_attach_packet_callback(tree, id, 1, monitor as Any, self.context());
            }
        }
    }

    fn add_code(&self) {
        for dump in &self.unit.core.dumps {
            let (tree, first, len) = (self.tree, dump.address, dump.bytes.len() as u32);
            // SAFETY: the dump and the session outlive the tree.
            unsafe {
                if self.has(3) {
                    ocsd_dt_add_buffer_mem_acc(tree, first, ANY_SPACE, dump.bytes.as_ptr(), len);
                } else {
                    let (last, read) = (first + u64::from(len) + 64, read as Any);
                    ocsd_dt_add_callback_mem_acc(
                        tree,
                        first,
                        last,
                        ANY_SPACE,
                        read,
                        self.context(),
                    );
                }
            }
        }
    }

    /// The response, and how many bytes were used.
    fn send(&self, op: u32, index: u32, bytes: &[u8]) -> (u32, usize) {
        let (len, mut used) = (bytes.len() as u32, 0);
        // SAFETY: there are `len` bytes.
        let response =
            unsafe { ocsd_dt_process_data(self.tree, op, index, len, bytes.as_ptr(), &mut used) };
        assert!(used <= len);
        (response, used as usize)
    }

    fn feed(&self, mut index: u32, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (mut response, used) = self.send(DATA, index, bytes);
            assert!(used != 0 || response >= WAIT, "a client would loop for ever");
            (index, bytes) = (index.wrapping_add(used as u32), &bytes[used..]);
            while (WAIT..FATAL).contains(&response) {
                response = self.send(FLUSH, 0, &[]).0;
            }
            if response >= FATAL {
                self.send(RESET, index, &[]);
                return;
            }
        }
    }

    fn answer(&self) -> u32 {
        let count = self.callbacks.fetch_add(1, Relaxed) + 1;
        match self.habits >> 5 {
            5 if count.is_multiple_of(7) => WAIT,
            6 => WAIT,
            7 if count.is_multiple_of(50) => FATAL,
            _ => 0,
        }
    }
}

extern "C" fn element(session: &Session<'_>, _index: u32, _id: u8, element: Any) -> u32 {
    if session.has(4) {
        // SAFETY: the library gave the element, and there is room for so much text.
        unsafe { ocsd_gen_elem_str(element, [0; 99].as_mut_ptr(), 99) };
    }
    session.answer()
}

extern "C" fn packet(session: &Session<'_>, op: u32, _index: u32, packet: Any) -> u32 {
    if op != DATA {
        return 0;
    }
    // SAFETY: the library gave the packet, and there is room for so much text.
    unsafe { ocsd_pkt_str(session.protocol, packet, [0; 99].as_mut_ptr(), 99) };
    session.answer()
}

extern "C" fn monitor(session: &Session<'_>, op: u32, index: u32, it: Any, _: u32, _: *const u8) {
    packet(session, op, index, it);
}

extern "C" fn read(session: &Session<'_>, address: u64, _: u32, size: u32, into: *mut u8) -> u32 {
    let mut dumps = session.unit.core.dumps.iter();
    let code = dumps.find_map(|it| it.bytes.get(address.checked_sub(it.address)? as usize..));
    let code = code.unwrap_or_default();
    let len = code.len().min(size as usize);
    // SAFETY: `into` has room for `size` bytes.
    unsafe { into.copy_from_nonoverlapping(code.as_ptr(), len) };
    len as u32
}
