// The sections of a WebAssembly module.

const HEADER_BYTES = 8;
/** The ids of the sections that hold a snapshot's state: memories, globals, data, and the count of data. */
const STATE = [5, 6, 11, 12];

/**
 * A module's header, and then each section with its id and length.
 * @param {Uint8Array} module
 */
export function splitSections(module) {
  const sections = [module.subarray(0, HEADER_BYTES)];
  for (let start = HEADER_BYTES; start < module.length;) {
    let [end, length] = [start + 1, 0];
    for (let scale = 1, more = true; more; scale *= 128) {
      length += (module[end] & 0x7f) * scale;
      more = module[end++] >= 0x80;
    }
    sections.push(module.subarray(start, end + length));
    start = end + length;
  }
  return sections;
}

/** @param {Uint8Array} section */
export const holdsState = (section) => STATE.includes(section[0]);
