//! The text of errors, elements and packets.

use std::ffi::{c_char, c_int};
use std::fmt::Display;

use cstrace_opencsd::element::{Generic, Record};
use cstrace_opencsd::packed::Packed;
use cstrace_opencsd::packet::{Etm3Packet, Etm4Packet, ItmPacket, PtmPacket, StmPacket};

use super::{Opaque, custom, give_text, read, status};
use crate::codes::{Result, Status};
use crate::log::Report;

/// Copies an element and the data that it points to.
///
/// # Safety
/// `element` is null, or points to a whole element.
pub(super) unsafe fn record(element: Opaque) -> Result<Record> {
    let mut generic = Generic::default();
    // SAFETY: the caller's promise, which covers this much whichever headers the client has.
    unsafe {
        let head: [u8; Generic::SHORTEST] = read(element)?;
        (&raw mut generic).cast::<[u8; Generic::SHORTEST]>().write(head);
    }
    generic = generic.adopt();
    if generic.data_bits() != 0 && generic.old_data_address() == 0 {
        // SAFETY: an element with data points to it, so this one has the later layout.
        generic = unsafe { read::<Generic>(element)? }.adopt();
        generic.set_data_address(generic.data_address);
    }
    let mut data = [0; 8];
    let len = (generic.data_bits().div_ceil(8) as usize).min(data.len());
    if len != 0 && generic.old_data_address() != 0 {
        let from = std::ptr::with_exposed_provenance::<u8>(generic.old_data_address());
        // SAFETY: a whole element points to as many bits as it says.
        unsafe { from.copy_to_nonoverlapping(data.as_mut_ptr(), len) };
    }
    Ok(Record::with_data(generic, data))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ocsd_err_str(code: Status, text: *mut c_char, size: c_int) {
    // SAFETY: `text` has room for `size` bytes.
    status(|| unsafe { give_text(text, size, Report::new(code, "")) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ocsd_gen_elem_str(element: Opaque, text: *mut c_char, size: c_int) -> Status {
    // SAFETY: `element` is an element, and `text` has room for `size` bytes.
    status(|| unsafe { give_text(text, size, record(element)?) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ocsd_gen_elem_init(element: *mut Generic, kind: u32) {
    if !element.is_null() {
        // SAFETY: it points to an element, of which this much exists whichever headers it is from.
        unsafe {
            ((*element).kind, (*element).flags) = (kind, 0);
            element.byte_add(Generic::SHORTEST).cast::<usize>().sub(1).write(0);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ocsd_pkt_str(
    protocol: u32,
    packet: Opaque,
    text: *mut c_char,
    size: c_int,
) -> Status {
    unsafe fn write<P: Packed + Display>(packet: Opaque, text: *mut c_char, size: c_int) -> Result {
        // SAFETY: as for the caller.
        unsafe { give_text(text, size, read::<P>(packet)?.adopt()) }
    }
    // SAFETY: `packet` is that protocol's structure, and `text` has room for `size` bytes.
    status(|| unsafe {
        match protocol {
            1 => write::<Etm3Packet>(packet, text, size),
            2 | 6 => write::<Etm4Packet>(packet, text, size),
            4 => write::<PtmPacket>(packet, text, size),
            5 => write::<StmPacket>(packet, text, size),
            7 => write::<ItmPacket>(packet, text, size),
            _ => custom::ocsd_cust_protocol_to_str(protocol, packet, text, size).into_result(),
        }
    })
}
