// A component for jco alone, which knows nothing of Toolyard.

export async function download(url) {
  try {
    return await (await fetch(url)).text();
  } catch (error) {
    throw String(error);
  }
}
