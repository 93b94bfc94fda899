//! Which code was where.

#[cfg(feature = "debuginfod")]
mod debuginfod;
mod elf;
mod history;
mod image;
pub(crate) mod jitdump;
mod kcore;
mod layout;
mod search;
mod space;

use std::collections::HashMap;
use std::sync::Arc;

use cstrace_decode::{Code, Context, ImageId, Memory, Moment, View};

#[cfg(feature = "debuginfod")]
pub use debuginfod::Debuginfod;
pub use elf::ElfOption;
pub(crate) use history::{Epochs, History, Span, Timeline, Window};
pub(crate) use image::ImageKind as Kind;
pub use image::{Image, ImageKind, Symbol, UsedFile};
pub(crate) use kcore::{Kcore, address_in_kallsyms};
pub(crate) use search::Search;
pub(crate) use space::{Mapping, Space, Surroundings};

use crate::{Capture, Result, Stream, perf, snapshot};

/// How a container tells which address space a context runs in.
#[derive(Debug)]
pub(crate) enum Selector {
    Snapshot(snapshot::Views),
    Perf(Box<perf::Recording>),
    /// There is one, which holds only what the user added.
    Uniform,
}

/// All the code of a capture.
#[derive(Debug)]
pub(crate) struct CodeMap {
    pub images: Images,
    /// A [`View`] is a position in this list, unless the code changes with time.
    pub spaces: Vec<Space>,
    pub selector: Selector,
    /// What the user added, which every view sees first.
    overlay: Space,
    /// Keeps the bundle open that the images are in.
    pub bundle: Option<Arc<crate::bundle::Bundle>>,
}

impl CodeMap {
    pub fn new(images: Images, spaces: Vec<Space>, selector: Selector) -> Self {
        Self { images, spaces, selector, overlay: Space::default(), bundle: None }
    }

    pub fn add_elf(&mut self, option: &ElfOption, search: &Arc<Search>) -> Result<()> {
        let mappings = option.load(search, &mut self.images)?;
        mappings.into_iter().for_each(|mapping| self.overlay.map(mapping));
        Ok(())
    }

    pub fn added(&self) -> impl Iterator<Item = Mapping> + '_ {
        self.overlay.within(0, u64::MAX)
    }

    fn around(&self, view: View, address: u64) -> Surroundings {
        self.overlay.around(address).or_else(|| match &self.selector {
            Selector::Perf(recording) => recording.around(view, address, &self.images),
            _ => {
                let space = usize::try_from(view.0).ok().and_then(|at| self.spaces.get(at));
                space.map_or(Surroundings::NOTHING, |space| space.around(address))
            }
        })
    }
}

/// The position of an [`Image`] in [`Capture::images`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(pub usize);

/// What an [`ImageId`] stands for: a file at a load address. So an event's image and address
/// are enough to find its place in the file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Placement {
    file: FileId,
    /// An address less its position in the image.
    bias: u64,
    /// An address, and the bytes that stood there in place of the file's.
    patch: Option<(u64, Box<[u8]>)>,
}

/// The files of code, each name once, and the places that they are loaded at.
#[derive(Debug, Default)]
pub(crate) struct Images {
    pub files: Vec<Image>,
    by_name: HashMap<String, FileId>,
    placements: Vec<Placement>,
    by_placement: HashMap<Placement, ImageId>,
}

impl Images {
    pub fn intern(&mut self, name: &str, new: impl FnOnce() -> Image) -> FileId {
        *self.by_name.entry(name.to_owned()).or_insert_with(|| {
            self.files.push(new());
            FileId(self.files.len() - 1)
        })
    }

    pub fn add(&mut self, image: Image) -> FileId {
        self.files.push(image);
        FileId(self.files.len() - 1)
    }

    /// Names `file` as loaded with its `position` at `address`. That is an offset in the file,
    /// except in a kernel or module, whose layout is known only once the file is found.
    pub fn place(&mut self, file: FileId, address: u64, position: u64) -> ImageId {
        self.name(Placement { file, bias: address.wrapping_sub(position), patch: None })
    }

    /// Names `image` as patched with `bytes` at `address`.
    pub fn patch(&mut self, image: ImageId, address: u64, bytes: &[u8]) -> ImageId {
        let Placement { file, bias, .. } = self.placements[image.0 as usize];
        self.name(Placement { file, bias, patch: Some((address, bytes.into())) })
    }

    fn name(&mut self, placement: Placement) -> ImageId {
        *self.by_placement.entry(placement).or_insert_with_key(|placement| {
            self.placements.push(placement.clone());
            ImageId(self.placements.len() as u32 - 1)
        })
    }

    pub fn file(&self, image: ImageId) -> &Image {
        &self.files[self.placements[image.0 as usize].file.0]
    }

    pub fn locate(&self, image: ImageId, address: u64) -> (FileId, u64) {
        let Placement { file, bias, .. } = self.placements[image.0 as usize];
        (file, self.file(image).offset(address.wrapping_sub(bias)))
    }

    pub fn piece(&self, image: ImageId, address: u64) -> std::ops::Range<u64> {
        self.file(image).piece(address.wrapping_sub(self.placements[image.0 as usize].bias))
    }

    fn code(&self, image: ImageId, address: u64) -> &[u8] {
        match &self.placements[image.0 as usize] {
            Placement { patch: Some((start, bytes)), .. } => &bytes[(address - start) as usize..],
            Placement { bias, .. } => self.file(image).code(address.wrapping_sub(*bias)),
        }
    }

    /// False only if the file shows that `address` is not code. Mappings are often larger.
    pub fn can_execute(&self, image: ImageId, address: u64) -> bool {
        self.file(image).can_execute(self.locate(image, address).1)
    }
}

/// A capture's code, for a decoder.
#[derive(Clone, Copy, Debug)]
pub struct CaptureMemory<'a> {
    pub(crate) capture: &'a Capture,
    /// The stream being decoded. Views mean the same in all, so it can change under a cache.
    pub stream: Stream,
    /// The last view that holds throughout its stream. Timestamps ask for it again and again.
    pub(crate) steady: Option<(Stream, Context, View)>,
    /// What was found last, the latest first. New code is seldom anywhere else.
    pub(crate) recent: [Option<(View, Surroundings)>; 4],
}

impl Memory for CaptureMemory<'_> {
    fn is_empty(&self) -> bool {
        self.capture.images().is_empty()
    }

    fn view(&mut self, context: &Context, moment: Moment) -> View {
        match &self.capture.code.selector {
            Selector::Uniform => View::default(),
            Selector::Snapshot(views) => views.select(self.stream.source, context),
            Selector::Perf(recording) => match &self.steady {
                Some((stream, known, view)) if *stream == self.stream && known == context => *view,
                _ => {
                    let (view, is_steady) =
                        recording.view(self.capture, self.stream, context, moment.offset);
                    self.steady = is_steady.then_some((self.stream, *context, view));
                    view
                }
            },
        }
    }

    fn code(&mut self, view: View, address: u64) -> Code<'_> {
        let code = &self.capture.code;
        let mut recent = self.recent.iter().flatten().copied();
        let known = recent.find(|(of, it)| *of == view && (it.start..it.end).contains(&address));
        let (_, Mapping { end, image, .. }) = known.unwrap_or_else(|| {
            self.recent.rotate_right(1);
            *self.recent[0].insert((view, code.around(view, address)))
        });
        let Some(image) = image else { return Code::default() };
        let bytes = code.images.code(image, address);
        let bytes = &bytes[..(end - address).min(bytes.len() as u64) as usize];
        Code { bytes, image: Some(image) }
    }
}
