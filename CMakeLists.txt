cmake_minimum_required(VERSION 3.20.6...3.22.6 FATAL_ERROR)

project(PHNetSegment)

# The catalogue wants public addresses. Until the project has them, they are this checkout's.
set(PHNetSegment_URL "file://${CMAKE_CURRENT_SOURCE_DIR}" CACHE STRING "Where the project's files are served")

set(EXTENSION_HOMEPAGE "${PHNetSegment_URL}/README.md")
set(EXTENSION_CATEGORY "Segmentation")
set(EXTENSION_CONTRIBUTORS "The PHNetSegment contributors")
set(EXTENSION_DESCRIPTION "Named organs from a CT in seconds, also without a GPU. Research software and no medical device.")
set(EXTENSION_ICONURL "${PHNetSegment_URL}/Resources/Icons/PHNetSegment.png")
set(EXTENSION_SCREENSHOTURLS "${PHNetSegment_URL}/docs/images/slice-views.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(PHNetSegment)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
