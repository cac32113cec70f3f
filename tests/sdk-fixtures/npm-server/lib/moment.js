export const loadedAt = Date.now();
export const drawn = Math.random();
