//! Decoders that clients write in C.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::{Arc, Mutex};

use cstrace_decode::Input;
use cstrace_opencsd::channel::ChannelStats;

use super::services::{Services, Table};
use super::{Opaque, c_text, config, give_text, status};
use crate::codes::{Op, Response, Result, Status};
use crate::lock;
use crate::tree::{AnyDecoder, Cache, Decoder, Hooks, Indexes, Tree};

/// `OCSD_PROTOCOL_CUSTOM_0`, and how many follow from it.
const FIRST_PROTOCOL: u32 = 100;
const MOST_PROTOCOLS: usize = 10;

pub(super) type ToTextFn = unsafe extern "C" fn(Opaque, *mut c_char, c_int) -> Status;
type DestroyFn = unsafe extern "C" fn(Opaque) -> Status;
type DataFn = unsafe extern "C" fn(Opaque, Op, u32, u32, *const u8, *mut u32) -> Response;

/// `ocsd_extern_dcd_fact_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Factory {
    create: Option<unsafe extern "C" fn(u32, Opaque, *const Table, *mut Instance) -> Status>,
    destroy: Option<DestroyFn>,
    trace_id: Option<unsafe extern "C" fn(Opaque, *mut u8) -> Status>,
    to_text: Option<ToTextFn>,
    protocol: u32,
}

/// `ocsd_extern_dcd_inst_t`.
#[repr(C)]
struct Instance {
    data_in: Option<DataFn>,
    set_packet_flags: Option<unsafe extern "C" fn(Opaque, c_int)>,
    handle: Opaque,
    name: Opaque,
    trace_id: u8,
}

static FACTORIES: Mutex<Vec<(CString, Factory)>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
unsafe extern "C" fn ocsd_register_custom_decoder(
    name: *const c_char,
    factory: *mut Factory,
) -> Status {
    status(|| {
        // SAFETY: `name` is a string, and `factory` is the client's structure.
        let (name, factory) = unsafe { (c_text(name)?, factory.as_mut()) };
        let is_whole = |it: &&mut Factory| it.create.and(it.destroy).and(it.trace_id).is_some();
        let factory = factory.filter(is_whole).ok_or(Status::INVALID_PARAM)?;
        let mut factories = lock(&FACTORIES);
        if config::builtin(name).is_some() || factories.iter().any(|(other, _)| **other == *name) {
            return Err(Status::NAME_IN_USE);
        } else if factories.len() == MOST_PROTOCOLS {
            return Err(Status::TOO_MANY_PROTOCOLS);
        }
        factory.protocol = FIRST_PROTOCOL + factories.len() as u32;
        factories.push((name.into(), *factory));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ocsd_deregister_decoders() -> Status {
    *lock(&FACTORIES) = Vec::new();
    Status::OK
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn ocsd_cust_protocol_to_str(
    protocol: u32,
    packet: Opaque,
    text: *mut c_char,
    size: c_int,
) -> Status {
    status(|| {
        let factory = find(|_, factory| factory.protocol == protocol).ok_or(Status::NO_PROTOCOL)?;
        // SAFETY: `packet` is that protocol's, and `text` has room for `size` bytes.
        unsafe {
            give_text(text, size, "")?;
            factory.to_text.map_or(Ok(()), |to_text| to_text(packet, text, size).into_result())
        }
    })
}

fn find(is_it: impl Fn(&CStr, &Factory) -> bool) -> Option<Factory> {
    lock(&FACTORIES).iter().find(|(name, factory)| is_it(name, factory)).map(|found| found.1)
}

/// Adds a decoder of the protocol `name` to `tree`, and returns its trace ID.
///
/// # Safety
/// `config` is what that protocol's factory expects.
pub(super) unsafe fn add(tree: &mut Tree, name: &CStr, flags: u32, config: Opaque) -> Result<u8> {
    let Some(Factory {
        create: Some(create),
        destroy: Some(destroy),
        trace_id: Some(trace_id),
        to_text,
        ..
    }) = find(|other, _| other == name)
    else {
        return Err(Status::UNKNOWN_NAME);
    };
    let mut id = 0;
    // SAFETY: the caller's promise.
    unsafe { trace_id(config, &mut id) }.into_result()?;
    tree.add(id, |hooks, code| {
        let services = Arc::new(Services { hooks: Mutex::new(hooks), code, to_text });
        let table = Box::new(Table::new(&services));
        let (handle, name) = (Opaque::NULL, Opaque::NULL);
        let mut instance =
            Instance { data_in: None, set_packet_flags: None, handle, name, trace_id: id };
        // SAFETY: the table and its services outlive the instance.
        unsafe { create(flags, config, &*table, &mut instance) }.into_result()?;
        let is_whole = instance.data_in.is_some();
        let custom =
            Custom { instance, destroy, services, _table: table, indexes: Indexes::default() };
        if is_whole { Ok(AnyDecoder::Custom(Box::new(custom))) } else { Err(Status::INVALID_PARAM) }
    })?;
    Ok(id)
}

struct Custom {
    instance: Instance,
    destroy: DestroyFn,
    services: Arc<Services>,
    /// Kept for a decoder that did not copy it.
    _table: Box<Table>,
    indexes: Indexes,
}

impl Custom {
    fn call(&self, op: Op, index: u32, bytes: &[u8]) -> (usize, Response) {
        let Instance { data_in: Some(data_in), handle, .. } = self.instance else {
            return (0, Response::NOT_INIT);
        };
        let mut used = 0;
        // SAFETY: the instance is alive, and the pointers outlive the call.
        let response =
            unsafe { data_in(handle, op, index, bytes.len() as u32, bytes.as_ptr(), &mut used) };
        (if response.stops() { bytes.len().min(used as usize) } else { bytes.len() }, response)
    }
}

impl Decoder for Custom {
    fn indexes(&mut self) -> &mut Indexes {
        &mut self.indexes
    }

    /// Gives it bytes with consecutive indexes, since it counts from the first.
    fn take(&mut self, Input { bytes, offset }: Input<'_>, _: &mut Cache) -> (usize, Response) {
        let (mut used, mut response) = (0, Response::CONTINUE);
        while used < bytes.len() && !response.stops() {
            let (offset, rest) = (offset + used as u64, &bytes[used..]);
            let run = &rest[..self.indexes.consecutive(offset, rest.len())];
            let (len, answer) = self.call(Op::DATA, self.indexes.get(offset), run);
            used += len;
            response.worsen(answer);
        }
        (used, response)
    }

    fn flush(&mut self, index: u32) -> Response {
        self.call(Op::FLUSH, index, &[]).1
    }

    fn operate(&mut self, op: Op, index: u32, _: &mut Cache) -> Response {
        self.call(op, index, &[]).1
    }

    fn rewire(&mut self, change: &dyn Fn(&mut Hooks)) {
        change(&mut lock(&self.services.hooks));
        let Hooks { monitor, sink, .. } = self.services.hooks();
        let flags = c_int::from(monitor.is_some()) | c_int::from(sink.is_some()) << 1;
        if let Some(set_packet_flags) = self.instance.set_packet_flags {
            // SAFETY: the instance is alive.
            unsafe { set_packet_flags(self.instance.handle, flags) };
        }
    }

    fn stats(&mut self) -> Option<&mut ChannelStats> {
        None
    }
}

impl Drop for Custom {
    fn drop(&mut self) {
        // SAFETY: the instance is alive, and is not used again.
        unsafe { (self.destroy)(self.instance.handle) };
    }
}
