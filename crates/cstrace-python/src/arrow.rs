//! Arrow's C data and C stream interfaces. All the `unsafe` of this crate is here.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::time::{Duration, Instant};

use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_data::ffi::FFI_ArrowArray;
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{DataType, Fields};
use cstrace::analysis::table::{Batch, Column, Field, Type};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::{line, warn};
use crate::stream::{Pass, Step};
use crate::worker::PATIENCE;

// The interface speaks in `errno` values, and these two are the same everywhere.
const EINTR: c_int = 4;
const EIO: c_int = 5;

pub fn fields(fields: &[Field]) -> Fields {
    let text = |index| DataType::Dictionary(Box::new(index), Box::new(DataType::LargeUtf8));
    let field = |Field { name, kind }: &Field| {
        let kind = match kind {
            Type::Bool => DataType::Boolean,
            Type::U8 => DataType::UInt8,
            Type::U32 => DataType::UInt32,
            Type::U64 => DataType::UInt64,
            Type::I64 => DataType::Int64,
            Type::Word => text(DataType::Int8),
            Type::Text => text(DataType::Int32),
        };
        arrow_schema::Field::new(name, kind, true)
    };
    fields.iter().map(field).collect()
}

fn schema(fields: &Fields) -> FFI_ArrowSchema {
    let all = DataType::Struct(fields.clone());
    FFI_ArrowSchema::try_from(all).expect("the interface has every type of a table")
}

fn names(names: &[String]) -> ArrayData {
    let ends = names.iter().scan(0, |end, name| {
        *end += name.len() as i64;
        Some(*end)
    });
    let (ends, text) = (Vec::from_iter([0].into_iter().chain(ends)), names.concat().into_bytes());
    let data = ArrayData::builder(DataType::LargeUtf8).len(names.len());
    data.buffers(vec![ends.into(), text.into()]).build().expect("the ends are those of strings")
}

fn array(fields: &Fields, batch: &Batch) -> FFI_ArrowArray {
    let column = |(field, column): (&arrow_schema::FieldRef, &Column)| {
        let is_text = matches!(field.data_type(), DataType::Dictionary(..));
        let data = ArrayData::builder(field.data_type().clone())
            .len(batch.rows())
            .add_buffer(column.values().clone().into())
            .null_bit_buffer(column.validity().cloned().map(Buffer::from))
            .child_data(Vec::from_iter(is_text.then(|| names(column.names()))));
        // SAFETY: a column has an aligned value of its field's type for each row, and its indices
        // are those of its names. Checking that would cost as much as decoding the rows.
        unsafe { data.build_unchecked() }
    };
    let columns = fields.iter().zip(batch.columns()).map(column).collect();
    let all = ArrayData::builder(DataType::Struct(fields.clone())).len(batch.rows());
    // SAFETY: there is a column of that length for each field.
    FFI_ArrowArray::new(&unsafe { all.child_data(columns).build_unchecked() })
}

// Each capsule drops its value, which releases it unless a consumer has moved it out.

pub fn schema_capsule<'py>(py: Python<'py>, fields: &Fields) -> PyResult<Bound<'py, PyCapsule>> {
    PyCapsule::new_with_value(py, schema(fields), c"arrow_schema")
}

pub fn array_capsule<'py>(
    py: Python<'py>,
    fields: &Fields,
    batch: &Batch,
) -> PyResult<Bound<'py, PyCapsule>> {
    PyCapsule::new_with_value(py, array(fields, batch), c"arrow_array")
}

pub fn stream_capsule<'py>(
    py: Python<'py>,
    fields: &Fields,
    pass: Pass<Batch>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let (fields, error, heeded) = (fields.clone(), CString::default(), Instant::now());
    let reader = Box::into_raw(Box::new(Reader { fields, pass, error, heeded }));
    let stream = Stream { get_schema, get_next, get_last_error, release: Some(release), reader };
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}

/// `struct ArrowArrayStream`. Its consumer makes one call at a time, from any thread, and none
/// after `release`.
#[repr(C)]
struct Stream {
    get_schema: unsafe extern "C" fn(*mut Self, *mut FFI_ArrowSchema) -> c_int,
    get_next: unsafe extern "C" fn(*mut Self, *mut FFI_ArrowArray) -> c_int,
    get_last_error: unsafe extern "C" fn(*mut Self) -> *const c_char,
    release: Option<unsafe extern "C" fn(*mut Self)>,
    reader: *mut Reader,
}

// SAFETY: it owns its reader, which is `Send`.
unsafe impl Send for Stream {}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: it has not been released, or moved out.
        self.release.into_iter().for_each(|release| unsafe { release(self) });
    }
}

unsafe extern "C" fn get_schema(stream: *mut Stream, out: *mut FFI_ArrowSchema) -> c_int {
    // SAFETY: the stream is live, and `out` is room for a schema.
    unsafe { out.write(schema(&(*(*stream).reader).fields)) };
    0
}

unsafe extern "C" fn get_next(stream: *mut Stream, out: *mut FFI_ArrowArray) -> c_int {
    // SAFETY: the stream is live, and no other call is using it.
    let reader = unsafe { &mut *(*stream).reader };
    match reader.next() {
        Ok(next) => {
            let next = next.map_or_else(FFI_ArrowArray::empty, |it| array(&reader.fields, &it));
            // SAFETY: `out` is room for an array.
            unsafe { out.write(next) };
            0
        }
        Err((code, text)) => {
            reader.error = line(&text);
            code
        }
    }
}

unsafe extern "C" fn get_last_error(stream: *mut Stream) -> *const c_char {
    // SAFETY: the stream is live.
    unsafe { (*(*stream).reader).error.as_ptr() }
}

unsafe extern "C" fn release(stream: *mut Stream) {
    // SAFETY: the stream is live, so its reader is the box that it was made with.
    unsafe {
        drop(Box::from_raw((*stream).reader));
        (*stream).release = None;
    }
}

struct Reader {
    fields: Fields,
    pass: Pass<Batch>,
    error: CString,
    /// When signal handlers last had their turn.
    heeded: Instant,
}

impl Reader {
    fn next(&mut self) -> Result<Option<Batch>, (c_int, String)> {
        match self.step() {
            Ok(Step::Item(batch)) => Ok(Some(batch)),
            Ok(Step::End(None)) => Ok(None),
            Ok(Step::End(Some(text))) => match on_python_thread(|py| warn(py, &text)) {
                Some(warned) => warned.map(|()| None).map_err(|_| (EIO, text)),
                None => {
                    later(move |py| warn(py, &text));
                    Ok(None)
                }
            },
            Ok(Step::Failed(error)) => Err((EIO, error.to_string())),
            Err(interrupt) => {
                // The consumer makes an ordinary error of this, which must not swallow a Ctrl-C.
                later(|_| Err(interrupt));
                Err((EINTR, "decoding was interrupted".to_owned()))
            }
        }
    }

    /// The consumer may hold the GIL, so on one of Python's threads only Python can wait.
    fn step(&mut self) -> PyResult<Step<Batch>> {
        if self.heeded.elapsed() < PATIENCE
            && let Some(step) = self.pass.poll(Duration::ZERO)
        {
            return Ok(step);
        }
        loop {
            self.heeded = Instant::now();
            let waited = on_python_thread(|py| self.pass.wait(py));
            if let Some(step) = waited.or_else(|| self.pass.poll(PATIENCE).map(Ok)) {
                return step;
            }
        }
    }
}

/// Runs `work` unless this is a consumer's own thread. One that holds the GIL could be waiting
/// for that.
fn on_python_thread<R>(work: impl FnOnce(Python<'_>) -> R) -> Option<R> {
    // SAFETY: it only reads a thread-local, and needs no GIL.
    let is_known = !unsafe { ffi::PyGILState_GetThisThreadState() }.is_null();
    is_known.then(|| Python::try_attach(work)).flatten()
}

type Later = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>;

/// Has the main thread run `work` when it is next in Python code, and raise its error there.
fn later(work: impl FnOnce(Python<'_>) -> PyResult<()> + Send + 'static) {
    extern "C" fn call(work: *mut c_void) -> c_int {
        // SAFETY: this is the box from below, and Python makes each pending call once.
        let work = unsafe { Box::from_raw(work.cast::<Later>()) };
        let done = Python::try_attach(|py| work(py).map_err(|error| error.restore(py)));
        if done == Some(Err(())) { -1 } else { 0 }
    }
    let work = Box::into_raw(Box::<Later>::new(Box::new(work)));
    // SAFETY: any thread can add a pending call. If that fails, the box is still ours.
    unsafe {
        if ffi::Py_AddPendingCall(Some(call), work.cast()) != 0 {
            drop(Box::from_raw(work));
        }
    }
}
