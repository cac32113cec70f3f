// `node:events`. It is jco's, whose `on` and `off` call their synonyms, and so loop in a class that overrides both.

import EventEmitter from "jco-events";

const { prototype } = EventEmitter;
prototype.on = prototype.addListener;
prototype.off = prototype.removeListener;

export * from "jco-events";
export default EventEmitter;
