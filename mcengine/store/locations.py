"""From a path or a URL to the files there."""

import importlib.util
from urllib.parse import unquote, urlsplit

from mcengine.errors import InputError
from mcengine.store.files import Files, Location
from mcengine.store.local import LocalFiles


def files_at(location: Location) -> Files:
    if "://" not in str(location):
        return LocalFiles(location)
    url = urlsplit(str(location))
    if url.scheme == "file":
        return LocalFiles(unquote(url.path))
    if url.password or url.query:
        raise InputError("A store's URL must not hold credentials or options. Give those in the environment.")
    if importlib.util.find_spec("obstore") is None:
        raise InputError("A store at a URL needs obstore. Install mcengine's extra: pip install '.[cloud]'")
    from mcengine.store.remote import RemoteFiles

    return RemoteFiles(str(location))
