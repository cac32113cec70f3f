fn main() {
    // Extism runs core modules. This gets one from the target that the rest of the project already needs.
    println!("cargo::rustc-link-arg=--skip-wit-component");
}
