//! The parallel loop for a phase that an iterative solver repeats on the same items.

use super::executor::Executor;
use crate::error::Result;
use crate::tuning;

impl Executor<'_> {
    /// [`Executor::try_for_each_init`] for one of many similar steps.
    ///
    /// In a short step, item `i` goes to thread `i % thread_count`, so its data stays in that
    /// core's cache between steps. A long step is balanced dynamically, on all threads.
    pub(crate) fn run_repeated_step<I: Send, W>(
        &mut self,
        thread_count: usize,
        cycles: usize,
        mut items: impl Iterator<Item = I>,
        create_workspace: impl Fn() -> Result<W> + Sync,
        job: impl Fn(&mut W, I) -> Result + Sync,
    ) -> Result {
        if cycles >= tuning::AUTOTUNE_MAX_STEP_CYCLES.get() {
            return self.try_for_each_init(cycles, items, create_workspace, job);
        }
        let run_items = |items: &mut dyn Iterator<Item = I>| {
            let mut workspace = create_workspace()?;
            for item in items {
                job(&mut workspace, item)?;
            }
            Ok(())
        };
        let thread_count = thread_count.min(self.get_step_thread_count());
        if thread_count == 1 {
            run_items(&mut items)?;
        } else {
            let mut groups: Vec<Vec<I>> = (0..thread_count).map(|_| Vec::new()).collect();
            for (index, item) in items.enumerate() {
                groups[index % thread_count].push(item);
            }
            let groups = groups.into_iter().filter(|group| !group.is_empty());
            self.try_fork_join(groups, |group| run_items(&mut group.into_iter()))?;
        }
        self.finish_step(cycles)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_runs_once_in_short_and_long_steps() {
        for (thread_count, cycles) in [(1, 1000), (3, 1000), (9, 1000), (3, usize::MAX)] {
            let mut counts = [0; 7];
            let increment = |(): &mut (), count: &mut i32| {
                *count += 1;
                Ok(())
            };
            Executor::run_uninterrupted(thread_count, |executor| {
                let items = counts.iter_mut();
                executor.run_repeated_step(thread_count, cycles, items, || Ok(()), increment)
            })
            .unwrap();
            assert_eq!(counts, [1; 7]);
        }
    }
}
