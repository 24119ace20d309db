import pytest

from kprobe.build.flags import Refused
from kprobe.build.project import lay_out
from kprobe.model.extension import BuildRequest, Source


def inline(name, text="void f();", **fields):
    return lay_out(BuildRequest(name=name, sources=(Source("cpp", text),), **fields), ["/usr/include"])


def files(folder):
    sources = (Source("cuda", "", f"{folder}/ops/src/a.cu"), Source("header", "", f"{folder}/ops/include/a.h"))
    request = BuildRequest(name="a", sources=sources, inline=False, extra_cuda_cflags=(f"-I{folder}/ops/include",))
    return lay_out(request, [])


@pytest.mark.parametrize("text", ["void f();", "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}"])
def test_the_name_is_no_part_of_the_key(text):
    assert inline("one", text) == inline("other", text)


@pytest.mark.parametrize("text", ["PYBIND11_MODULE(one, m) {}", "TORCH_LIBRARY(TORCH_EXTENSION_NAME, m) {}"])
def test_the_name_is_kept_where_the_source_depends_on_it(text):
    assert inline("one", text).module_name == "one"


def test_a_moved_project_is_the_same_project():
    assert files("/home/a") == files("/srv/ci/b")
    assert files("/home/a").include_dirs == ("ops/include",)


def test_only_system_folders_are_searched_in_place():
    project = inline("a", extra_include_paths=("/usr/include/eigen3", "/home/me/secrets", "/usr/include/../../etc"))
    assert project.include_dirs == ("/usr/include/eigen3",)


@pytest.mark.parametrize("path", ["relative.h", "/a/../../b.h", "/a/$(id).h", "/a\nb.h", "/", None])
def test_a_path_that_could_leave_the_build_folder_is_refused(path):
    with pytest.raises(Refused, match="path"):
        lay_out(BuildRequest(name="a", sources=(Source("header", "", path),)), [])


@pytest.mark.parametrize("name", ["", "../a", "a;b", "$(id)"])
def test_a_name_that_is_not_plain_is_refused(name):
    with pytest.raises(Refused, match="name"):
        inline(name)
