//! The columns about a place in the code.

use std::cell::OnceCell;
use std::sync::OnceLock;

use cstrace_capture::FileId;
use cstrace_decode::ImageId;

use super::cells::Cells;
use super::{Field, Type};
use crate::counts::BinaryId;
use crate::symbols::{Line, Symbolizer, Symbols};

pub(super) const FIELDS: &[(&str, Type)] = &[
    ("image", Type::Text),
    ("build_id", Type::Text),
    ("file_offset", Type::U64),
    ("address", Type::U64),
    ("function", Type::Text),
    ("function_offset", Type::I64),
    ("file", Type::Text),
    ("line", Type::I64),
];

/// One instruction. Its function and line are looked up only for a column that needs them.
#[derive(Default)]
pub(super) struct Site<'s, 'a> {
    pub image: Option<&'s str>,
    pub id: Option<&'s BinaryId>,
    pub offset: Option<u64>,
    /// Its address as linked, if there are no symbols to tell.
    pub address: Option<u64>,
    pub symbols: Option<&'s Symbols<'a>>,
    pub line: OnceCell<Option<Line>>,
}

impl<'s> Site<'s, '_> {
    fn address(&self) -> Option<u64> {
        self.symbols.map_or(self.address, |symbols| symbols.link_address(self.offset?))
    }

    fn function(&self) -> Option<(&'s str, u64)> {
        let (offset, function) = (self.offset?, self.symbols?.function(self.offset?)?);
        Some((function.name(), offset - function.offset))
    }

    fn line(&self) -> Option<&Line> {
        self.line.get_or_init(|| self.symbols?.line(self.offset?)).as_ref()
    }
}

/// The column `name` of [`FIELDS`].
pub(super) fn cells(name: &str, sites: &[Site<'_, '_>]) -> Cells {
    let sites = sites.iter();
    match name {
        "image" => Cells::texts(sites.map(|site| site.image)),
        "build_id" => Cells::texts(sites.map(|site| site.id.map(BinaryId::as_str))),
        "file_offset" => Cells::numbers(sites.map(|site| site.offset)),
        "address" => Cells::numbers(sites.map(Site::address)),
        "function" => Cells::texts(sites.map(|site| Some(site.function()?.0))),
        "function_offset" => Cells::numbers(sites.map(|site| Some(site.function()?.1))),
        "file" => Cells::texts(sites.map(|site| Some(&*site.line()?.file))),
        "line" => Cells::numbers(sites.map(|site| Some(site.line()?.number))),
        _ => unreachable!("no table has a column {name}"),
    }
}

/// Finds the sites of a capture's addresses.
pub(super) struct Locator<'s, 'a> {
    symbols: &'s Symbolizer<'a>,
    /// Empty unless a column needs them, since an ID can be a digest of a whole file.
    ids: Vec<OnceLock<Option<BinaryId>>>,
}

impl<'s, 'a> Locator<'s, 'a> {
    pub fn new(symbols: &'s Symbolizer<'a>, fields: &[Field]) -> Self {
        let needs_ids = fields.iter().any(|field| field.name.ends_with("build_id"));
        let files = if needs_ids { symbols.capture().images().len() } else { 0 };
        Self { symbols, ids: vec![OnceLock::new(); files] }
    }

    pub fn site(&self, image: Option<ImageId>, address: u64) -> Site<'_, 'a> {
        let Some(image) = image else { return Site::default() };
        let (file, offset) = self.symbols.capture().locate(image, address);
        Site {
            image: Some(self.symbols.capture().image(file).name()),
            id: self.id(file),
            offset: Some(offset),
            symbols: Some(self.symbols.file(file)),
            ..Site::default()
        }
    }

    fn id(&self, file: FileId) -> Option<&BinaryId> {
        self.ids
            .get(file.0)?
            .get_or_init(|| BinaryId::if_known(self.symbols.capture().image(file)))
            .as_ref()
    }
}
