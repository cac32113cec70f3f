//! What the host does inside a sandbox's namespaces before the program starts.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use rustix::mount::{MountFlags, mount_remount};
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, listen, socket_with};
use rustix::process::{Pid, WaitOptions, fchdir, waitpid};
use rustix::thread::move_into_link_name_space;

use super::destinations::GATEWAY_PORT;

const STACK_BYTES: usize = 256 << 10;
/// bubblewrap shares these with the host. Root owns them, and could otherwise change their modes for the whole machine.
const DEVICES: [&CStr; 6] = [
    c"dev/null",
    c"dev/zero",
    c"dev/full",
    c"dev/random",
    c"dev/urandom",
    c"dev/tty",
];

/// The gateway's sockets, which are in the sandbox's network.
pub(super) struct Sockets {
    pub tcp: TcpListener,
    pub dns: UdpSocket,
}

/// A visit to a sandbox's namespaces, and what came of it.
struct Visit<'a> {
    root: &'a File,
    user: OwnedFd,
    network: File,
    /// This is given only if the devices need protecting.
    mounts: Option<File>,
    sockets: rustix::io::Result<[OwnedFd; 2]>,
}

impl Visit<'_> {
    /// This runs in a child that shares the host's memory, so it must not allocate or take a lock.
    fn make(&self) -> rustix::io::Result<[OwnedFd; 2]> {
        move_into_link_name_space(self.user.as_fd(), None)?;
        move_into_link_name_space(self.network.as_fd(), None)?;
        if let Some(mounts) = &self.mounts {
            move_into_link_name_space(mounts.as_fd(), None)?;
            // The old root may still lie on top of the new one, so `/` is not yet to be trusted.
            fchdir(self.root)?;
            for device in DEVICES {
                let flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NOEXEC;
                mount_remount(device, flags, c"")?;
            }
        }
        let open = |kind| {
            socket_with(
                AddressFamily::INET,
                kind,
                SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
                None,
            )
        };
        Ok([open(SocketType::STREAM)?, open(SocketType::DGRAM)?])
    }
}

extern "C" fn run_visit(visit: *mut c_void) -> c_int {
    // SAFETY: `enter` passes its own `Visit`, and is suspended until this child exits.
    let visit = unsafe { &mut *visit.cast::<Visit>() };
    visit.sockets = visit.make();
    0
}

/// Opens the gateway's sockets in the network of the process `init`, whose `/` is `root`.
///
/// A process with threads cannot enter a user namespace, so a short-lived child does. It shares the host's
/// descriptors, so what it opens is the host's.
pub(super) fn enter(init: Pid, root: &File) -> io::Result<Sockets> {
    let namespace = |kind: &str| File::open(format!("/proc/{}/ns/{kind}", init.as_raw_pid()));
    let network = namespace("net")?;
    // SAFETY: this request takes no argument.
    let user = unsafe { libc::ioctl(network.as_raw_fd(), libc::NS_GET_USERNS) };
    if user < 0 {
        return Err(io::Error::last_os_error());
    }
    let mut visit = Visit {
        root,
        // SAFETY: the request has returned a new descriptor, which nothing else owns.
        user: unsafe { OwnedFd::from_raw_fd(user) },
        network,
        mounts: rustix::process::geteuid()
            .is_root()
            .then(|| namespace("mnt"))
            .transpose()?,
        sockets: Err(rustix::io::Errno::CANCELED),
    };
    let mut stack = vec![0_u128; STACK_BYTES / size_of::<u128>()];
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::SIGCHLD;
    // SAFETY: the child has an aligned stack of its own, and with `CLONE_VFORK` this thread waits until it has exited.
    let child = unsafe {
        libc::clone(
            run_visit,
            stack.as_mut_ptr_range().end.cast(),
            flags,
            (&raw mut visit).cast(),
        )
    };
    if child < 0 {
        return Err(io::Error::last_os_error());
    }
    _ = waitpid(Pid::from_raw(child), WaitOptions::empty());

    let [tcp, dns] = visit.sockets?;
    bind(&tcp, &SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, GATEWAY_PORT))?;
    listen(&tcp, 1024)?;
    bind(&dns, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 53))?;
    Ok(Sockets {
        tcp: tcp.into(),
        dns: dns.into(),
    })
}
