// The component's imports. jco supplies these modules during a build, and their shapes are those of the WIT.

declare module "toolyard:plugin/*";
declare module "wasi:*";
