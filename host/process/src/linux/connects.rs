//! Making a sandbox's connections for it.
//!
//! A namespace does not stop a connection to a Unix socket in a mounted folder, and a filter cannot read an
//! address. So each `connect` comes here. The host connects its own copy of the socket to its own copy of the
//! address, which leaves the process nothing to change after the check.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, IoSliceMut};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, StatxFlags, openat2, statx};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType, connect, connect_unspec, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::bubblewrap::SCRATCH_FOLDERS;
use super::gateway::Gateway;
use crate::HOME;

const MAX_ADDRESS_BYTES: usize = size_of::<libc::sockaddr_storage>();

pub(super) struct Connects {
    listener: OwnedFd,
    root: Arc<File>,
    /// The mounts that no other program's socket can be in.
    own_mounts: Vec<u64>,
    gateway: Arc<Gateway>,
}

fn to_errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

/// Opens a path as the sandbox would, without reading it. Returns it with the id of its mount.
fn resolve(root: &File, path: &Path) -> rustix::io::Result<(OwnedFd, u64)> {
    let within = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    let file = openat2(root, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), within)?;
    let mount = statx(&file, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id;
    Ok((file, mount))
}

impl Connects {
    pub fn new(listener: OwnedFd, root: Arc<File>, gateway: Arc<Gateway>) -> Self {
        // These fail only if the program has ended already.
        let own_folders = SCRATCH_FOLDERS.into_iter().chain([HOME]);
        let own_mounts = own_folders
            .filter_map(|folder| Some(resolve(&root, Path::new(folder)).ok()?.1))
            .collect();
        Self {
            listener,
            root,
            own_mounts,
            gateway,
        }
    }

    /// Answers on a thread of its own, since a connection may block. The thread ends with the sandbox.
    pub fn start(self) -> io::Result<()> {
        std::thread::Builder::new()
            .name("toolyard-connects".into())
            .spawn(move || self.run())
            .map(drop)
    }

    fn run(self) {
        loop {
            let mut waiting = [PollFd::new(&self.listener, PollFlags::IN)];
            match poll(&mut waiting, None) {
                Ok(_) if waiting[0].revents().contains(PollFlags::IN) => self.answer_one(),
                Err(Errno::INTR) => {}
                _ => return,
            }
        }
    }

    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> bool {
        // SAFETY: each caller passes the type that its request takes.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), request, std::ptr::from_mut(argument)) == 0 }
    }

    fn answer_one(&self) {
        // SAFETY: the struct is all integers, and the kernel wants it zeroed.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        if !self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) {
            return;
        }
        let error = self.make(call).err().map_or(0, |errno| -errno.raw_os_error());
        let mut response = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error,
            flags: 0,
        };
        self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }

    fn make(&self, mut call: libc::seccomp_notif) -> rustix::io::Result<()> {
        let [descriptor, pointer, length, ..] = call.data.args;
        let thread = call.pid;
        let process = pidfd_open(process_of(thread)?, PidfdFlags::empty())?;
        let socket = pidfd_getfd(&process, descriptor as i32, PidfdGetfdFlags::empty())?;
        let address = read_memory(thread, pointer, length as u32 as usize)?;
        // If the caller has died meanwhile, its id may be some other program's by now.
        if !self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut call.id) {
            return Err(Errno::INTR);
        }
        let (family, rest) = address.split_first_chunk().ok_or(Errno::INVAL)?;
        match (
            sockopt::socket_domain(&socket)?,
            AddressFamily::from_raw(u16::from_ne_bytes(*family)),
        ) {
            (AddressFamily::UNIX, AddressFamily::UNIX) => self.connect_unix(&socket, thread, rest),
            (AddressFamily::INET | AddressFamily::INET6, AddressFamily::UNSPEC) => connect_unspec(&socket),
            (AddressFamily::INET | AddressFamily::INET6, family) => {
                self.connect_inet(&socket, parse_inet(family, rest).ok_or(Errno::AFNOSUPPORT)?)
            }
            _ => Err(Errno::AFNOSUPPORT),
        }
    }

    fn connect_unix(&self, socket: &OwnedFd, thread: u32, name: &[u8]) -> rustix::io::Result<()> {
        // An abstract name is looked up in the socket's own network namespace.
        if let Some(name) = name.strip_prefix(b"\0") {
            return connect(socket, &SocketAddrUnix::new_abstract_name(name)?);
        }
        let path = OsStr::from_bytes(name.split(|byte| *byte == 0).next().unwrap_or_default());
        let folder = fs::read_link(format!("/proc/{thread}/cwd")).map_err(to_errno)?;
        let (file, mount) = resolve(&self.root, &folder.join(path))?;
        if !self.own_mounts.contains(&mount) {
            return Err(Errno::ACCESS);
        }
        connect(
            socket,
            &SocketAddrUnix::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?,
        )
    }

    fn connect_inet(&self, socket: &OwnedFd, address: SocketAddr) -> rustix::io::Result<()> {
        if sockopt::socket_type(socket)? != SocketType::STREAM {
            return connect(socket, &address);
        }
        if self.gateway.leads_outside(address) {
            let entrance = self.gateway.entrance_for(address).ok_or(Errno::NETUNREACH)?;
            if address.is_ipv4() {
                return connect(socket, &entrance);
            }
            _ = sockopt::set_ipv6_v6only(socket, false);
            return connect(
                socket,
                &SocketAddr::from((entrance.ip().to_ipv6_mapped(), entrance.port())),
            );
        }
        let outcome = connect(socket, &address);
        // On loopback a refusal comes at once, even to a socket that does not wait.
        let mut state = [PollFd::new(socket, PollFlags::OUT)];
        _ = poll(&mut state, Some(&Timespec::default()));
        if outcome == Err(Errno::CONNREFUSED) || state[0].revents().contains(PollFlags::ERR) {
            self.gateway.note_unanswered(address);
        }
        outcome
    }
}

fn process_of(thread: u32) -> rustix::io::Result<Pid> {
    let status = fs::read(format!("/proc/{thread}/status")).map_err(to_errno)?;
    let id = super::usage::field(&status, "Tgid").and_then(|id| Pid::from_raw(id.try_into().ok()?));
    id.ok_or(Errno::SRCH)
}

fn read_memory(thread: u32, pointer: u64, length: usize) -> rustix::io::Result<Vec<u8>> {
    if length > MAX_ADDRESS_BYTES {
        return Err(Errno::INVAL);
    }
    let mut bytes = vec![0; length];
    let mut local = IoSliceMut::new(&mut bytes);
    let remote = libc::iovec {
        iov_base: pointer as *mut _,
        iov_len: length,
    };
    // SAFETY: `IoSliceMut` has the layout of an `iovec`, and only its bytes are written.
    let read = unsafe { libc::process_vm_readv(thread as i32, (&raw mut local).cast(), 1, &remote, 1, 0) };
    if read == length as isize {
        Ok(bytes)
    } else {
        Err(Errno::FAULT)
    }
}

/// Reads what follows the family in a `sockaddr_in` or a `sockaddr_in6`.
fn parse_inet(family: AddressFamily, bytes: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = bytes.split_first_chunk()?;
    let port = u16::from_be_bytes(*port);
    match family {
        AddressFamily::INET => Some((Ipv4Addr::from(*rest.first_chunk::<4>()?), port).into()),
        AddressFamily::INET6 => Some((Ipv6Addr::from(*rest.get(4..)?.first_chunk::<16>()?), port).into()),
        _ => None,
    }
}
