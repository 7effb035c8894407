set(MODULE_NAME PHNetSegment)

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)

# Slicer ships files from this folder and from its build folder only, so the others are copied there.
function(stage list root pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${root} ${root}/${pattern})
  foreach(file ${files})
    configure_file(${root}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} COPYONLY)
    list(APPEND ${list} ${CMAKE_CURRENT_BINARY_DIR}/${file})
  endforeach()
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()

stage(scripts ${PROJECT_SOURCE_DIR}/training phnet_train/*.py)
stage(resources ${PROJECT_SOURCE_DIR} Resources/*)

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${scripts}
  RESOURCES ${resources}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
