use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cap_fs_ext::DirExt;
use cap_std::ambient_authority;
use wasmtime_wasi::filesystem::{Descriptor, Dir, FsPerms, OpenMode};

/// A folder that a plugin may use.
pub struct DirGrant {
    host: PathBuf,
    guest: String,
    write: bool,
    /// The host keeps it for this plugin, and the operator has not granted it.
    pub(super) is_private: bool,
    pub(super) is_local: bool,
    place: Place,
}

enum Place {
    Open(Descriptor),
    /// A folder that is opened at each use, because it is made at the first write and people delete it.
    Child(cap_std::fs::Dir, String),
}

impl DirGrant {
    /// Opens `host`, which the guest will see at `guest`.
    pub fn open(host: &Path, guest: &str, write: bool) -> io::Result<Self> {
        let dir = cap_std::fs::Dir::open_ambient_dir(host, ambient_authority())?.into_std_file();
        Ok(Self {
            host: host.into(),
            guest: guest.into(),
            write,
            is_private: false,
            is_local: toolyard_disk::is_on_a_local_file_system(&dir),
            place: Place::Open(descriptor(dir, write)),
        })
    }

    /// Marks it as a folder that the host keeps for the plugin itself.
    pub fn private(self) -> Self {
        Self {
            is_private: true,
            ..self
        }
    }

    /// The writable folder `name` inside this one. It is reached through this grant's own
    /// handle, and refused if it is a symlink.
    pub fn writable_child(&self, name: &str) -> io::Result<Self> {
        let Place::Open(Descriptor::Dir(parent)) = &self.place else {
            return Err(io::ErrorKind::NotADirectory.into());
        };
        let place = Place::Child(cap_std::fs::Dir::from_std_file(parent.dir.try_clone()?), name.into());
        Ok(Self {
            host: self.host.join(name),
            guest: format!("{}/{name}", self.guest),
            write: true,
            is_private: false,
            is_local: false,
            place,
        })
    }

    pub(super) fn host(&self) -> &Path {
        &self.host
    }

    /// Where the guest sees it.
    pub fn guest(&self) -> &str {
        &self.guest
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.write
    }

    pub(super) fn descriptor(&self, empty: &EmptyFolder) -> Option<Descriptor> {
        match &self.place {
            Place::Open(descriptor) => Some(descriptor.clone()),
            Place::Child(..) => empty.get(),
        }
    }

    /// The folder as it is now, if that may differ from [`Self::descriptor`].
    pub(super) fn reopen(&self, create: bool) -> io::Result<Option<Descriptor>> {
        let Place::Child(parent, name) = &self.place else {
            return Ok(None);
        };
        if create
            && let Err(error) = parent.create_dir(name)
            && error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(error);
        }
        Ok(Some(descriptor(parent.open_dir_nofollow(name)?.into_std_file(), true)))
    }
}

fn descriptor(dir: std::fs::File, write: bool) -> Descriptor {
    let (perms, mode) = if write {
        (FsPerms::ReadWrite, OpenMode::READ | OpenMode::WRITE)
    } else {
        (FsPerms::ReadOnly, OpenMode::READ)
    };
    // Before any use that could wait, the guest has moved to a thread that may block.
    Descriptor::Dir(Dir::new(dir, perms, mode, true))
}

/// A folder that has been deleted, and so stays empty. It is made at first use.
#[derive(Default)]
pub(crate) struct EmptyFolder(OnceLock<Descriptor>);

impl EmptyFolder {
    pub(super) fn get(&self) -> Option<Descriptor> {
        if self.0.get().is_none() {
            let folder = tempfile::tempdir().ok()?;
            let opened = cap_std::fs::Dir::open_ambient_dir(folder.path(), ambient_authority()).ok()?;
            // Guests with no folders have this too, and those never move to a thread that may block.
            let folder = Dir::new(opened.into_std_file(), FsPerms::ReadOnly, OpenMode::READ, false);
            _ = self.0.set(Descriptor::Dir(folder));
        }
        self.0.get().cloned()
    }
}
