//! The system calls that a process may not make, and the one that the host makes for it.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
    SECCOMP_RET_ERRNO, c_long, sock_filter,
};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
/// No call has this architecture, so nothing runs on a processor that these rules were not written for.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const ARCHITECTURE: u32 = 0;

/// The calls of x86-64's 32-bit ABI start here, and would pass by the rules under other numbers.
const FIRST_X32_CALL: u32 = 0x4000_0000;
const SYS_FCHMODAT2: c_long = 452;
const SET_ID_BITS: u32 = libc::S_ISUID | libc::S_ISGID;
/// `O_TMPFILE` includes `O_DIRECTORY`, which by itself makes nothing.
const CREATING_FLAGS: u32 = (libc::O_CREAT | libc::O_TMPFILE & !libc::O_DIRECTORY) as u32;

/// Programs do without these when the kernel seems to lack them.
const MISSING: [c_long; 7] = [
    // Their arguments are in memory, where a filter cannot read them.
    libc::SYS_clone3,
    libc::SYS_openat2,
    libc::SYS_io_uring_setup,
    // Their memory belongs to no process and no folder, so it could not be counted.
    libc::SYS_memfd_create,
    libc::SYS_memfd_secret,
    libc::SYS_shmget,
    libc::SYS_msgget,
];
const FORBIDDEN: [c_long; 11] = [
    // The user's keyring is not in any namespace.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // These could take over the sandbox's first process.
    libc::SYS_ptrace,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    // These open wide parts of the kernel that no server needs.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_setns,
    libc::SYS_syslog,
];
/// Each call that sets a file's mode, with the place of that argument.
const MODE_SETTERS: &[(c_long, u32)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (SYS_FCHMODAT2, 2),
    (libc::SYS_mknodat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, 1),
];
/// Each call that opens a file, with the place of its flags. Its mode comes next.
const OPENERS: &[(c_long, u32)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

/// A condition on the low half of the argument in some place.
#[derive(Clone, Copy)]
enum Test {
    Is(u32, u32),
    IsNot(u32, u32),
    HasAnyOf(u32, u32),
    /// The type of socket, without its flags.
    TypeIsNot(u32),
}

/// A classic BPF program: a list of rules, of which the first that matches decides.
struct Filter(Vec<sock_filter>);

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

fn jump(comparison: u32, k: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | comparison | BPF_K) as u16,
        jt: if_true as u8,
        jf: if_false as u8,
        k,
    }
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn errno(number: i32) -> u32 {
    SECCOMP_RET_ERRNO | number as u32
}

impl Test {
    /// Instructions that go on if the test holds, and otherwise skip `rest` more.
    fn compile(self, rest: usize) -> Vec<sock_filter> {
        let argument = |place: u32| load(16 + 8 * place);
        match self {
            Self::Is(place, value) => vec![argument(place), jump(BPF_JEQ, value, 0, rest)],
            Self::IsNot(place, value) => vec![argument(place), jump(BPF_JEQ, value, rest, 0)],
            Self::HasAnyOf(place, bits) => vec![argument(place), jump(BPF_JSET, bits, 0, rest)],
            Self::TypeIsNot(kind) => {
                vec![
                    argument(1),
                    statement(BPF_ALU | BPF_AND | BPF_K, 0xf),
                    jump(BPF_JEQ, kind, rest, 0),
                ]
            }
        }
    }
}

impl Filter {
    fn new() -> Self {
        Self(vec![
            load(4),
            jump(BPF_JEQ, ARCHITECTURE, 1, 0),
            statement(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS),
            load(0),
            jump(BPF_JGE, FIRST_X32_CALL, 0, 1),
            statement(BPF_RET, errno(libc::ENOSYS)),
        ])
    }

    fn rule(&mut self, call: c_long, tests: &[Test], action: u32) {
        let mut body = vec![statement(BPF_RET, action)];
        for test in tests.iter().rev() {
            body.splice(..0, test.compile(body.len()));
        }
        self.0.extend([load(0), jump(BPF_JEQ, call as u32, 0, body.len())]);
        self.0.extend(body);
    }

    fn finish(mut self) -> Vec<sock_filter> {
        self.0.push(statement(BPF_RET, SECCOMP_RET_ALLOW));
        self.0
    }
}

/// The filter that bubblewrap applies to the program, in the form that the kernel reads.
pub(super) fn refusals() -> Vec<u8> {
    use Test::*;
    let forbidden = errno(libc::EPERM);
    let mut filter = Filter::new();
    for call in MISSING {
        filter.rule(call, &[], errno(libc::ENOSYS));
    }
    for call in FORBIDDEN {
        filter.rule(call, &[], forbidden);
    }
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        filter.rule(call, &[HasAnyOf(0, libc::CLONE_NEWUSER as u32)], forbidden);
    }
    // Other families, such as the one that reaches a hypervisor, are in no network namespace.
    let families =
        [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|family| IsNot(0, family as u32));
    // A Unix datagram socket can send to a path without connecting.
    let datagram = [
        Is(0, libc::AF_UNIX as u32),
        TypeIsNot(libc::SOCK_STREAM as u32),
        TypeIsNot(libc::SOCK_SEQPACKET as u32),
    ];
    for call in [libc::SYS_socket, libc::SYS_socketpair] {
        filter.rule(call, &families, errno(libc::EAFNOSUPPORT));
        filter.rule(call, &datagram, forbidden);
    }
    // A set-user-id file in a granted folder would lend the host's user to whoever runs it.
    for &(call, mode) in MODE_SETTERS {
        filter.rule(call, &[HasAnyOf(mode, SET_ID_BITS)], forbidden);
    }
    for &(call, flags) in OPENERS {
        filter.rule(
            call,
            &[HasAnyOf(flags, CREATING_FLAGS), HasAnyOf(flags + 1, SET_ID_BITS)],
            forbidden,
        );
    }
    let encode = |op: sock_filter| [&op.code.to_ne_bytes()[..], &[op.jt, op.jf], &op.k.to_ne_bytes()].concat();
    filter.finish().into_iter().flat_map(encode).collect()
}

/// From now on, each `connect` of this thread and its descendants waits for an answer on the returned descriptor.
/// The host's other threads are not affected.
pub(super) fn trap_connects() -> io::Result<OwnedFd> {
    let mut filter = Filter::new();
    filter.rule(libc::SYS_connect, &[], libc::SECCOMP_RET_USER_NOTIF);
    let mut instructions = filter.finish();
    let program = libc::sock_fprog {
        len: instructions.len() as u16,
        filter: instructions.as_mut_ptr(),
    };
    rustix::thread::set_no_new_privs(true)?;
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // SAFETY: `program` and its instructions outlive the call.
    let listener = unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        )
    };
    if listener < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the call has returned a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
}
