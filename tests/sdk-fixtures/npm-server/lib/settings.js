// Each of these is worked out as the module loads, so none may be frozen in the snapshot.

export const colour = process.env.COLOUR ?? "none";
export const args = process.argv.slice(2);
