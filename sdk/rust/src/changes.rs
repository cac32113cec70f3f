//! Tells the host, and through it subscribed clients, that something has changed.

use crate::host;

/// The list of tools is out of date.
pub fn tools() {
    host::list_changed("tools");
}

/// The list of prompts is out of date.
pub fn prompts() {
    host::list_changed("prompts");
}

/// The list of resources is out of date.
pub fn resources() {
    host::list_changed("resources");
}

/// The resource at `uri` has new contents.
pub fn resource_updated(uri: &str) {
    host::resource_updated(uri);
}
