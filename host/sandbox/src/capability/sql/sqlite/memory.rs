//! Counts SQLite's memory against the connection that asked for it.
//!
//! SQLite's own limit is one number for the whole process, so one plugin could take it all. Here each
//! block starts with a header that names its meter, which a thread sets while it runs a guest's SQL.

use std::alloc::{Layout, alloc, dealloc, realloc};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{mem, ptr};

use rusqlite::ffi;
use tokio_util::sync::CancellationToken;

use crate::Lease;

/// A meter's lease grows in steps of this size, so that most blocks touch no shared counter.
const LEASE_STEP: u64 = 256 << 10;
/// A cancelled statement is refused blocks of this size, which stops it in the middle of a row.
/// It is larger than any page, so rolling back still works.
const LARGE_BLOCK: u64 = 128 << 10;

static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

thread_local!(static CURRENT: Cell<*const Meter> = const { Cell::new(ptr::null()) });

/// Has SQLite count each plugin's memory by itself, and says whether it now does. What the rest of
/// the process does with SQLite stays unlimited.
///
/// # Safety
///
/// No other thread may be using SQLite. It has no effect once SQLite has been used at all.
pub unsafe fn meter_sqlite_memory() -> bool {
    let methods = ffi::sqlite3_mem_methods {
        xMalloc: Some(allocate),
        xFree: Some(free),
        xRealloc: Some(resize),
        xSize: Some(size),
        xRoundup: Some(round_up),
        xInit: Some(start),
        xShutdown: None,
        pAppData: ptr::null_mut(),
    };
    // SAFETY: the caller vouches for the other threads. SQLite copies the methods, or refuses once it has started.
    unsafe {
        if ffi::sqlite3_config(ffi::SQLITE_CONFIG_MALLOC, &raw const methods) == ffi::SQLITE_OK {
            // SQLite's own statistics would take a lock for every block.
            ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0 as c_int);
            IS_INSTALLED.store(true, Relaxed);
        }
    }
    is_metered()
}

pub(super) fn is_metered() -> bool {
    IS_INSTALLED.load(Relaxed)
}

/// One connection's memory.
pub(super) struct Meter {
    used: AtomicU64,
    pub limit: u64,
    lease: Lease,
    cancel: CancellationToken,
    /// The last block that was refused was within `limit`, and past the host's budget.
    pub was_over_budget: AtomicBool,
}

impl Meter {
    pub fn new(limit: u64, lease: Lease, cancel: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            used: AtomicU64::new(0),
            limit,
            lease,
            cancel,
            was_over_budget: AtomicBool::new(false),
        })
    }

    /// Runs `work`, with what SQLite allocates meanwhile counted here.
    pub fn measure<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        let before = CURRENT.replace(Arc::as_ptr(self));
        scopeguard::defer! {
            CURRENT.set(before);
            let spare = self.lease.amount().saturating_sub(self.used.load(Relaxed) + LEASE_STEP);
            if spare > 0 {
                self.lease.shrink(spare);
            }
        }
        work()
    }

    fn take(&self, bytes: u64) -> bool {
        let used = self.used.load(Relaxed) + bytes;
        if used > self.limit || bytes >= LARGE_BLOCK && self.cancel.is_cancelled() {
            self.was_over_budget.store(false, Relaxed);
            return false;
        }
        let unleased = used.saturating_sub(self.lease.amount());
        if unleased > 0 && !self.lease.grow(unleased.next_multiple_of(LEASE_STEP)) {
            self.was_over_budget.store(true, Relaxed);
            return false;
        }
        self.used.fetch_add(bytes, Relaxed);
        true
    }

    fn give_back(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

/// A block can outlive its connection, so it keeps its meter alive.
#[repr(C, align(16))]
struct Header {
    size: usize,
    meter: Option<Arc<Meter>>,
}

fn layout(size: usize) -> Layout {
    Layout::from_size_align(size_of::<Header>() + size, align_of::<Header>()).expect("SQLite asks for under 2 GiB")
}

unsafe extern "C" fn allocate(size: c_int) -> *mut c_void {
    let size = size as usize;
    let current = CURRENT.get();
    // SAFETY: `measure` holds the `Arc` for as long as its pointer is current.
    let meter = (!current.is_null()).then(|| unsafe { Arc::clone(&mem::ManuallyDrop::new(Arc::from_raw(current))) });
    if meter.as_ref().is_some_and(|meter| !meter.take(size as u64)) {
        return ptr::null_mut();
    }
    // SAFETY: the layout is never empty, and has room for a header and then `size` bytes.
    unsafe {
        let header = alloc(layout(size)).cast::<Header>();
        if header.is_null() {
            if let Some(meter) = meter {
                meter.give_back(size as u64);
            }
            return ptr::null_mut();
        }
        header.write(Header { size, meter });
        header.add(1).cast()
    }
}

unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: SQLite passes only blocks that `allocate` or `resize` returned, each once.
    unsafe {
        let header = block.cast::<Header>().sub(1);
        let Header { size, meter } = header.read();
        if let Some(meter) = meter {
            meter.give_back(size as u64);
        }
        dealloc(header.cast(), layout(size));
    }
}

unsafe extern "C" fn resize(block: *mut c_void, new_size: c_int) -> *mut c_void {
    // SAFETY: SQLite passes only live blocks of ours. `realloc` moves the header with the rest, or leaves all in place.
    unsafe {
        let header = block.cast::<Header>().sub(1);
        let old_size = (*header).size;
        let new_size = new_size as usize;
        let meter = (*header).meter.clone();
        let growth = new_size.saturating_sub(old_size) as u64;
        if meter.as_ref().is_some_and(|meter| !meter.take(growth)) {
            return ptr::null_mut();
        }
        let moved = realloc(header.cast(), layout(old_size), layout(new_size).size()).cast::<Header>();
        if moved.is_null() {
            if let Some(meter) = meter {
                meter.give_back(growth);
            }
            return ptr::null_mut();
        }
        if let Some(meter) = meter {
            meter.give_back(old_size.saturating_sub(new_size) as u64);
        }
        (*moved).size = new_size;
        moved.add(1).cast()
    }
}

unsafe extern "C" fn size(block: *mut c_void) -> c_int {
    // SAFETY: SQLite passes only live blocks of ours.
    unsafe { (*block.cast::<Header>().sub(1)).size as c_int }
}

extern "C" fn round_up(size: c_int) -> c_int {
    (size + 7) & !7
}

extern "C" fn start(_: *mut c_void) -> c_int {
    ffi::SQLITE_OK
}
