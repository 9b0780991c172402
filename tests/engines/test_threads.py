import threadpoolctl

from slatecast.engines.threads import one_blas_thread


def blas_threads():
    return {e["num_threads"] for e in threadpoolctl.threadpool_info() if e["user_api"] == "blas"}


def test_blas_gets_its_threads_back_when_the_last_of_two_jobs_ends(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    with threadpoolctl.threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}
