import warnings
from concurrent.futures import ThreadPoolExecutor

from virgil.quiet import suppress_warnings


def test_suppress_warnings_affects_one_category_in_one_thread(recwarn):
    with suppress_warnings(UserWarning), ThreadPoolExecutor(1) as executor:
        warnings.warn("suppressed", UserWarning, stacklevel=1)
        warnings.warn("other category", RuntimeWarning, stacklevel=1)
        executor.submit(warnings.warn, "other thread", UserWarning).result()
    warnings.warn("afterwards", UserWarning, stacklevel=1)
    assert [str(record.message) for record in recwarn] == [
        "other category",
        "other thread",
        "afterwards",
    ]
