//! Walking a folder in the order of its names.
//!
//! This uses `wasi:filesystem` itself, because the standard library asks the host about each entry once more.

use std::io::{self, Read};
use std::ops::ControlFlow;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use toolyard_sdk::Result;
use wasip2::filesystem::preopens;
use wasip2::filesystem::types::{Descriptor, DescriptorFlags, DescriptorType, ErrorCode, OpenFlags, PathFlags};

use crate::page::Page;
use crate::place::{Place, within};

const CHUNK_BYTES: u64 = 32 << 10;
/// This is well within the host's default limit on handles.
const MAX_OPEN_FOLDERS: usize = 32;
const RULES: &str = ".gitignore";
const GIT: &str = ".git";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Folder,
    /// A walk does not follow these.
    Link,
    Other,
}

impl From<DescriptorType> for Kind {
    fn from(kind: DescriptorType) -> Self {
        match kind {
            DescriptorType::RegularFile => Self::File,
            DescriptorType::Directory => Self::Folder,
            DescriptorType::SymbolicLink => Self::Link,
            _ => Self::Other,
        }
    }
}

pub struct Entry<'a> {
    folder: &'a Descriptor,
    /// From `folder`.
    location: &'a str,
    /// From the start of the walk. It is empty if the start is this file.
    pub path: &'a str,
    pub kind: Kind,
    pub is_ignored: bool,
}

impl Entry<'_> {
    pub fn name(&self) -> &str {
        self.location.rsplit('/').next().unwrap_or_default()
    }

    pub fn size(&self) -> io::Result<u64> {
        let found = self.folder.stat_at(PathFlags::empty(), self.location);
        Ok(found.map_err(io_error)?.size)
    }

    pub fn open(&self) -> io::Result<impl Read> {
        FileReader::open(self.folder, self.location)
    }
}

fn io_error(code: ErrorCode) -> io::Error {
    match code {
        ErrorCode::NoEntry => io::ErrorKind::NotFound.into(),
        ErrorCode::NotDirectory => io::ErrorKind::NotADirectory.into(),
        ErrorCode::Access | ErrorCode::NotPermitted => io::ErrorKind::PermissionDenied.into(),
        ErrorCode::IllegalByteSequence => io::Error::other("a name in it is not UTF-8"),
        other => io::Error::other(other.name()),
    }
}

fn open(root: &Descriptor, location: &str, how: OpenFlags) -> io::Result<Descriptor> {
    let location = if location.is_empty() { "." } else { location };
    root.open_at(PathFlags::SYMLINK_FOLLOW, location, how, DescriptorFlags::READ)
        .map_err(io_error)
}

struct FileReader {
    file: Descriptor,
    offset: u64,
    chunk: io::Cursor<Vec<u8>>,
}

impl FileReader {
    fn open(root: &Descriptor, location: &str) -> io::Result<Self> {
        Ok(Self {
            file: open(root, location, OpenFlags::empty())?,
            offset: 0,
            chunk: io::Cursor::default(),
        })
    }
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let (bytes, _) = self.file.read(CHUNK_BYTES, self.offset).map_err(io_error)?;
            self.offset += bytes.len() as u64;
            self.chunk = io::Cursor::new(bytes);
        }
        self.chunk.read(buffer)
    }
}

fn child(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.into()
    } else {
        format!("{folder}/{name}")
    }
}

/// What could not be read, so that an answer is never taken for complete when it is not.
#[derive(Default)]
pub struct Unread {
    count: usize,
    first: String,
}

impl Unread {
    fn add(&mut self, place: &Place, path: &str, error: &io::Error) {
        if self.count == 0 {
            self.first = format!("{}: {error}", place.show(path));
        }
        self.count += 1;
    }

    pub fn report(self, page: &mut Page) {
        match self.count {
            0 => {}
            1 => page.caveat(&format!("This could not be read: {}.", self.first)),
            count => page.caveat(&format!("{count} could not be read, such as {}.", self.first)),
        }
    }
}

/// A folder that the walk is inside.
struct Level {
    /// The host finds a name in an open folder much sooner than a whole path.
    folder: Option<Descriptor>,
    location: String,
    /// In reverse order.
    remaining: Vec<(String, Kind)>,
}

pub struct Walk<'a> {
    pub start: &'a Place,
    pub depth: usize,
    pub enters_ignored: bool,
    /// Entries before this path are passed over.
    pub from: &'a str,
    pub unread: &'a mut Unread,
}

impl Walk<'_> {
    /// Visits each entry until `visit` breaks. An entry that `visit` fails on counts as unread.
    pub fn run(mut self, mut visit: impl FnMut(&Entry) -> io::Result<ControlFlow<()>>) -> Result<ControlFlow<()>> {
        let start = self.start;
        let failed = |error| start.explain(error);
        let (root, base) = granted_folder_of(&start.path).map_err(failed)?;
        let opened = open(&root, base, OpenFlags::DIRECTORY).map(drop);
        if opened
            .as_ref()
            .is_err_and(|error| error.kind() == io::ErrorKind::NotADirectory)
        {
            let entry = Entry {
                folder: &root,
                location: base,
                path: "",
                kind: Kind::File,
                is_ignored: false,
            };
            return visit(&entry).map_err(failed);
        }

        opened.map_err(failed)?;
        let mut rules = rules_above(&root, base);
        let mut levels = vec![self.enter(&root, base, "", &mut rules).map_err(failed)?];
        while let Some(level) = levels.last_mut() {
            let Some((name, kind)) = level.remaining.pop() else {
                levels.pop();
                rules.pop();
                continue;
            };
            let location = child(&level.location, &name);
            let path = location[base.len()..].trim_start_matches('/');
            let (folder, inside) = level
                .folder
                .as_ref()
                .map_or((&root, &location), |folder| (folder, &name));
            let entry = Entry {
                folder,
                location: inside,
                path,
                kind,
                is_ignored: name == GIT || is_ignored(&rules, &location, kind),
            };
            let is_passed = path.split('/').lt(self.from.split('/'));
            if !is_passed {
                match visit(&entry) {
                    Ok(ControlFlow::Break(())) => return Ok(ControlFlow::Break(())),
                    Ok(ControlFlow::Continue(())) => {}
                    Err(error) => self.unread.add(start, path, &error),
                }
            }
            let is_wanted = !is_passed || within(path, self.from).is_some();
            let is_allowed = !entry.is_ignored || self.enters_ignored && name != GIT;
            if kind == Kind::Folder && is_wanted && is_allowed && levels.len() < self.depth {
                match self.enter(&root, &location, path, &mut rules) {
                    Ok(level) => levels.push(level),
                    Err(error) => self.unread.add(start, path, &error),
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Reads a folder's entries, and adds its rules.
    fn enter(
        &mut self,
        root: &Descriptor,
        location: &str,
        path: &str,
        rules: &mut Vec<Gitignore>,
    ) -> io::Result<Level> {
        let folder = open(root, location, OpenFlags::DIRECTORY)?;
        let entries = folder.read_directory().map_err(io_error)?;
        let mut remaining = Vec::new();
        loop {
            match entries.read_directory_entry() {
                Ok(Some(entry)) => remaining.push((entry.name, Kind::from(entry.type_))),
                Ok(None) => break,
                // These are about one entry, and the rest can still be read.
                Err(code @ (ErrorCode::IllegalByteSequence | ErrorCode::NoEntry)) => {
                    self.unread.add(self.start, path, &io_error(code));
                }
                Err(code) => return Err(io_error(code)),
            }
        }
        remaining.sort_unstable_by(|(a, _), (b, _)| b.cmp(a));
        let has_rules = remaining.iter().any(|(name, _)| name == RULES || name == GIT);
        rules.push(if has_rules {
            rules_in(root, location)
        } else {
            Gitignore::empty()
        });
        Ok(Level {
            folder: Some(folder).filter(|_| rules.len() <= MAX_OPEN_FOLDERS),
            location: location.into(),
            remaining,
        })
    }
}

/// The innermost folder that holds `path`, and the rest of the path. For any other path it is one that the host refuses.
fn granted_folder_of(path: &str) -> io::Result<(Descriptor, &str)> {
    let holders = preopens::get_directories()
        .into_iter()
        .filter_map(|(folder, at)| Some((folder, within(&at, path)?)));
    holders
        .min_by_key(|(_, rest)| rest.len())
        .ok_or_else(|| io::ErrorKind::NotFound.into())
}

fn rules_in(root: &Descriptor, folder: &str) -> Gitignore {
    let mut rules = GitignoreBuilder::new(format!("/{folder}"));
    // The later rule wins.
    for file in [".git/info/exclude", RULES] {
        let mut bytes = Vec::new();
        _ = FileReader::open(root, &child(folder, file)).and_then(|mut file| file.read_to_end(&mut bytes));
        for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
            // Git too passes over a line that is not a pattern.
            _ = rules.add_line(None, line);
        }
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}

/// The rules of the folders that hold `base`, the outermost first.
fn rules_above(root: &Descriptor, base: &str) -> Vec<Gitignore> {
    if base.is_empty() {
        return Vec::new();
    }
    let parents = base.match_indices('/').map(|(end, _)| &base[..end]);
    [""].into_iter()
        .chain(parents)
        .map(|folder| rules_in(root, folder))
        .collect()
}

fn is_ignored(rules: &[Gitignore], location: &str, kind: Kind) -> bool {
    let mut verdicts = rules
        .iter()
        .rev()
        .filter(|rules| !rules.is_empty())
        .map(|rules| rules.matched(format!("/{location}"), kind == Kind::Folder));
    verdicts
        .find(|verdict| !verdict.is_none())
        .is_some_and(|verdict| verdict.is_ignore())
}
