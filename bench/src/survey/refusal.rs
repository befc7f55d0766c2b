//! A kernel that refuses io_uring and O_DIRECT, played by seccomp filters.

use std::panic::resume_unwind;
use std::thread;

use anyhow::Result;
use seccompiler::SeccompCmpArgLen::Dword;
use seccompiler::SeccompCmpOp::MaskedEq;
use seccompiler::{BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule};

/// Runs `work` on a thread that has the filters. The threads and processes that it starts inherit them.
pub fn without_fast_paths<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let filtered = || {
        let flag = libc::O_DIRECT as u64;
        let is_direct = SeccompRule::new(vec![SeccompCondition::new(2, Dword, MaskedEq(flag), flag)?])?;
        refuse(libc::SYS_openat, vec![is_direct], libc::EINVAL)?;
        refuse(libc::SYS_io_uring_setup, Vec::new(), libc::EPERM)?;
        work()
    };
    thread::scope(|scope| scope.spawn(filtered).join().unwrap_or_else(|panic| resume_unwind(panic)))
}

fn refuse(call: i64, rules: Vec<SeccompRule>, errno: i32) -> Result<()> {
    let (refusal, architecture) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into()?);
    let filter = SeccompFilter::new([(call, rules)].into(), SeccompAction::Allow, refusal, architecture)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[cfg(test)]
mod tests {
    use restante_wal::disk::{Access, Disk, SystemDisk};

    use super::*;

    #[test]
    fn a_disk_under_the_filters_has_neither_fast_path() {
        let folder = tempfile::tempdir().unwrap();
        let disk = SystemDisk::new(folder.path());
        let path =
            without_fast_paths(|| Ok(disk.open("file", Access::Create).map(|_| disk.io_path())?)).unwrap();
        assert!(!path.direct && !path.ring);
    }
}
