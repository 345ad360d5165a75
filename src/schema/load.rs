/// x
#[derive(Debug, thiserror::Error)]
#[error("x")]
pub struct LoadError;
impl super::Catalog {
    /// x
    pub fn load(_: impl std::io::BufRead) -> Result<Self, LoadError> {
        Err(LoadError)
    }
}
pub(super) const DIRECTIVE: &str = "";
