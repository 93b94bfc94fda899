//! Creating, wiring and feeding trees.

use std::ffi::{c_char, c_int};

use super::callbacks::{Callback, ElementFn, MonitorFn, SinkFn};
use super::handles::Handle;
use super::{Opaque, c_text, config, custom, give, guard, text};
use crate::codes::{Op, Response, Status};
use crate::log;
use crate::tree::{AnyDecoder, Builtin, Hook, Stats};

#[unsafe(no_mangle)]
extern "C" fn ocsd_get_version() -> u32 {
    crate::VERSION
}

#[unsafe(no_mangle)]
extern "C" fn ocsd_get_version_str() -> *const c_char {
    c"1.8.0".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ocsd_create_dcd_tree(source: u32, flags: u32) -> Handle {
    guard(Handle::INVALID, || match source {
        0 | 1 => Handle::create((source == 0).then_some(flags)).unwrap_or(Handle::INVALID),
        _ => Handle::INVALID,
    })
}

#[unsafe(no_mangle)]
extern "C" fn ocsd_destroy_dcd_tree(tree: Handle) {
    guard((), || {
        tree.destroy();
        log::forget_callback(tree.0);
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ocsd_dt_create_decoder(
    tree: Handle,
    name: *const c_char,
    flags: u32,
    config: Opaque,
    trace_id: *mut u8,
) -> Status {
    // SAFETY: `name` is a string, `config` is that protocol's structure, and `trace_id` is a byte.
    tree.status(|tree| unsafe {
        let name = c_text(name)?;
        let id = match config::builtin(name) {
            Some(read) => {
                let (config, id) = read(config)?;
                tree.add(id, |hooks, code| {
                    Ok(AnyDecoder::Builtin(Box::new(Builtin::new(&config, id, flags, hooks, code))))
                })?;
                id
            }
            None => custom::add(tree, name, flags, config)?,
        };
        give(trace_id, id);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ocsd_dt_remove_decoder(tree: Handle, id: u8) -> Status {
    tree.status(|tree| tree.remove(id))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ocsd_dt_set_gen_elem_outfn(
    tree: Handle,
    function: Option<ElementFn>,
    context: Opaque,
) -> Status {
    tree.status(|tree| {
        let callback = Callback(function.ok_or(Status::INVALID_PARAM)?, context);
        tree.rewire_all(|hooks| hooks.elements = callback);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ocsd_dt_attach_packet_callback(
    tree: Handle,
    id: u8,
    kind: u32,
    function: Option<SinkFn>,
    context: Opaque,
) -> Status {
    tree.status(|tree| match (kind, function) {
        (0, Some(sink)) => {
            tree.rewire(id, |hooks| hooks.sink = Some(Hook::Client(Callback(sink, context))))
        }
        (1, Some(function)) => {
            // SAFETY: the argument is untyped, and `kind` says that this is its type.
            let monitor = unsafe { std::mem::transmute::<SinkFn, MonitorFn>(function) };
            tree.rewire(id, |hooks| hooks.monitor = Some(Hook::Client(Callback(monitor, context))))
        }
        _ => Err(Status::INVALID_PARAM),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ocsd_dt_process_data(
    tree: Handle,
    op: Op,
    index: u32,
    size: u32,
    bytes: *const u8,
    used: *mut u32,
) -> Response {
    if op == Op::FLUSH {
        return tree.with(|tree| tree.flush(index)).unwrap_or_else(refusal);
    }
    // SAFETY: the arguments are the client's.
    unsafe { process(tree, op, index, size, bytes, used) }
}

/// Any operation but a flush. perf flushes once for each range, so that needs no large frame.
///
/// # Safety
/// As for `ocsd_dt_process_data`.
#[inline(never)]
unsafe extern "C" fn process(
    tree: Handle,
    op: Op,
    index: u32,
    size: u32,
    bytes: *const u8,
    used: *mut u32,
) -> Response {
    let outcome = tree.with(|tree| match op {
        Op::DATA if size == 0 || bytes.is_null() || used.is_null() => (0, Response::INVALID_PARAM),
        // SAFETY: there are `size` bytes, which last for the call.
        Op::DATA => tree.take(index, unsafe { std::slice::from_raw_parts(bytes, size as usize) }),
        Op::END => (0, tree.end(index)),
        Op::RESET => (0, tree.reset(index)),
        _ => (0, Response::INVALID_OP),
    });
    let (len, response) = outcome.unwrap_or_else(|status| (0, refusal(status)));
    if op == Op::DATA {
        // SAFETY: `used` is the client's counter.
        unsafe { give(used, len as u32) };
    }
    response
}

fn refusal(status: Status) -> Response {
    if status == Status::BAD_HANDLE { Response::NOT_INIT } else { Response::SYSTEM_ERROR }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ocsd_dt_get_decode_stats(tree: Handle, id: u8, to: *mut *mut Stats) -> Status {
    tree.status(|tree| {
        if to.is_null() {
            return Err(Status::INVALID_PARAM);
        }
        // SAFETY: `to` is the client's pointer.
        tree.stats(id).map(|stats| unsafe { give(to, stats) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ocsd_dt_reset_decode_stats(tree: Handle, id: u8) -> Status {
    tree.status(|tree| tree.reset_stats(id))
}

#[unsafe(no_mangle)]
extern "C" fn ocsd_dt_set_gen_elem_printer(tree: Handle) -> Status {
    unsafe extern "C" fn print(tree: Opaque, index: u32, id: u8, element: Opaque) -> Response {
        guard(Response::SYSTEM_ERROR, || {
            // SAFETY: decoders pass whole elements.
            let Ok(record) = (unsafe { text::record(element) }) else {
                return Response::INVALID_PARAM;
            };
            log::print_for(
                tree.cast::<()>().addr(),
                format_args!("{}\n", record.line(index.into(), id)),
            );
            Response::CONTINUE
        })
    }
    let context = Opaque::new(std::ptr::without_provenance::<()>(tree.0));
    // SAFETY: `print` takes its context as a number.
    unsafe { ocsd_dt_set_gen_elem_outfn(tree, Some(print), context) }
}

#[unsafe(no_mangle)]
extern "C" fn ocsd_dt_set_pkt_protocol_printer(tree: Handle, id: u8, as_monitor: c_int) -> Status {
    let handle = tree.0;
    tree.status(|tree| match as_monitor {
        0 => tree.rewire(id, |hooks| hooks.sink = Some(Hook::Printer(handle, id))),
        _ => tree.rewire(id, |hooks| hooks.monitor = Some(Hook::Printer(handle, id))),
    })
}

#[unsafe(no_mangle)]
extern "C" fn ocsd_dt_set_raw_frame_printer(tree: Handle, flags: u32) -> Status {
    tree.status(|tree| tree.show_frames(flags))
}
