const path = require("path");

let accelerator;
try {
  accelerator = require("not-installed");
} catch (error) {
  accelerator = error.code;
}

module.exports = {
  accelerator,
  file: path.basename(__filename),
  isMain: require.main === module,
  words: () => require(path.join(__dirname, "../data/words.json")),
};
