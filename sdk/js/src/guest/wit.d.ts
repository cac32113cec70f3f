// The component's imports. jco supplies these modules during a build, and their shapes are those of the WIT.

declare module "toolyard:plugin/*";
declare module "wasi:*";

// Libraries that the build takes from its tools.
declare module "jco-std/*";
declare module "unenv/*";
declare module "@noble/hashes/*";
declare module "pako";
declare module "jco-events";
