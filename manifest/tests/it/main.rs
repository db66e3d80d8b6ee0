mod discovery;
mod file;
